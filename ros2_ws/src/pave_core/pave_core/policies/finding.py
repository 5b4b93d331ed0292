"""Finding the `PolicySource` of what a user names: a folder, a policy file or an address."""

from __future__ import annotations

import pkgutil
import re
from pathlib import Path

from pave_core.errors import PaveError
from pave_core.io.files import read_json, user_path, validate
from pave_core.io.settings import fold, load_settings, read_yaml
from pave_core.policies.bundled import BundleSource
from pave_core.policies.external import PINNED, ExternalSource, Pinned
from pave_core.policies.policy_file import PolicyFile
from pave_core.policies.protocol import PolicySource

BUILT_IN = {"openpi": "pave_core.policies.openpi:OpenpiFile"}
"""The kinds that a policy file may name by one word. Each is imported on first use."""
_USUAL_KIND = PolicyFile().kind


def is_address(location: str) -> bool:
    """Return whether a policy is named by a URL, and not by a path."""
    return re.match(r"[A-Za-z]+://", location) is not None


def find_policy(location: str | Path) -> PolicySource:
    """Return the policy in a bundle, in a policy file, in a promoted copy of either, or at an address."""
    text = str(location)
    if is_address(text):
        return ExternalSource(text, validate(_kind(_USUAL_KIND, text), {"address": text}, text))
    path = user_path(text)
    if path.is_file():
        stated = {fold(str(key)): value for key, value in read_yaml(path).items()}
        kind = _kind(stated.get("kind", _USUAL_KIND), path)
        return ExternalSource(str(path.absolute()), load_settings(kind, path, None, "policy file"))
    if (path / PINNED).is_file():
        pinned = read_json(Pinned, path / PINNED)
        kind = _kind(pinned.settings.get("kind", _USUAL_KIND), path)
        return ExternalSource(str(path.absolute()), validate(kind, pinned.settings, path / PINNED), pinned)
    if not path.exists():
        raise PaveError(f"{path}: not a policy bundle or a policy file, for it does not exist, and not ws://HOST:PORT")
    return BundleSource(path)


def _kind(name: object, origin: object) -> type[PolicyFile]:
    target = BUILT_IN.get(fold(str(name)), str(name))
    if ":" not in target:
        raise PaveError(f"{origin}: kind: {name!r} is neither module:Class nor one of {', '.join(BUILT_IN)}")
    try:
        kind = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise PaveError(f"{origin}: kind: {name} cannot be imported ({error})") from None
    if not isinstance(kind, type) or not issubclass(kind, PolicyFile) or kind.start is PolicyFile.start:
        raise PaveError(f"{origin}: kind: {name} is no subclass of PolicyFile with a method start")
    return kind
