"""The errors that users see as a message instead of a traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MAX_LISTED = 30


class PaveError(Exception):
    """Bad input or an unusable setup. The message names the file or value, and the cause."""


class InvalidFrameError(PaveError):
    """No sound observation exists for this moment. The message names the topic and the cause."""


@contextmanager
def noting(faults: list[str]) -> Iterator[None]:
    """Catch a `PaveError` in the block and add its message to `faults`, so that one bad item does not stop the rest."""
    try:
        yield
    except PaveError as error:
        faults.append(str(error))


def reason(error: OSError) -> str:
    """Return the operating system's description of an error, without the path."""
    return error.strerror or str(error)


def choices_hint(given: str, choices: Iterable[str]) -> str:
    """Suggest the nearest of `choices`, or list them all when none is near."""
    names = sorted(choices)
    folded = {name.lower(): name for name in names}
    near = [folded[name] for name in difflib.get_close_matches(given[:200].lower(), folded, n=3)]
    if len(names) > _MAX_LISTED:
        names[_MAX_LISTED:] = [f"and {len(names) - _MAX_LISTED} more"]
    return f"did you mean {' or '.join(near)}?" if near else f"choose from: {', '.join(names) or '(none)'}"
