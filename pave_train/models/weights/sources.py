"""Where pretrained files come from.

A source is a path, an http(s) address, or `OWNER/NAME[@REVISION][/FILE]` on the Hugging Face hub. A copy in the folder
`PAVE_WEIGHTS` comes before any download: the address's file name, or NAME[@REVISION][/FILE].
"""

from __future__ import annotations

import http.client
import json
import math
import re
import urllib.request
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

from pave_core.errors import PaveError
from pave_core.io.files import atomic, file_digest, key_of, locked, user_cache, user_path
from pave_core.io.progress import track
from pave_train.presets.models import RANDOM

_WEIGHTS = "model.safetensors"
MODEL_FILES = ("config.json", _WEIGHTS)
TOKENIZER_FILES = ("tokenizer.json",)

_WEB = ("https://", "http://")
_ON_THE_HUB = re.compile(r"(?P<repo>\w[\w.-]*/(?P<name>\w[\w.-]*))(@(?P<revision>[^/]+))?(/(?P<file>.+))?")
_BLOCK_BYTES = 1 << 22
_TIMEOUT_S = 60


def weights_folder() -> Path:
    """Return the folder that holds weights copied by hand, and downloads from web addresses."""
    return user_cache("weights", "PAVE_WEIGHTS")


def locate(source: str, files: Sequence[str] = MODEL_FILES) -> Path:
    """Return a source's local file or folder, downloading it if needed. Of a repository, only `files` are fetched."""
    if source.startswith(_WEB):
        return _from_address(source)
    path = user_path(source)
    if path.exists():
        return path
    hub = _ON_THE_HUB.fullmatch(source)
    if not hub:
        raise PaveError(f"{source}: no such file or folder, and not a hub repository such as OWNER/NAME")
    repo = hub["repo"]
    revision = hub["revision"]
    copies = _copies(hub)
    copy = copies / (hub["file"] or "")
    if copy.exists():
        return copy
    by_hand = f"run `hf download {repo}` on another machine, and copy its files to {copies}"
    try:
        return _from_hub(repo, revision, hub["file"], tuple(files))
    except errors.GatedRepoError:
        remedy = f"accept its licence at https://huggingface.co/{repo}, run `hf auth login`, and try again"
        raise PaveError(f"{source}: these weights are gated; {remedy}") from None
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.RemoteEntryNotFoundError):
        remedy = "check the name, and run `hf auth login` if it is private"
        raise PaveError(f"{source}: no such file or folder here, nor on the hub; {remedy}") from None
    except Exception as error:  # The hub's client lets through the errors of whichever HTTP library it uses.
        cause = f"cannot be downloaded from the hub ({type(error).__name__})"
        raise PaveError(f"{source}: {cause}; check the network and `hf auth login`, or {by_hand}") from None


def at_hand(source: str, files: Sequence[str] = MODEL_FILES) -> bool:
    """Return whether a source is available without a download."""
    if source.startswith(_WEB):
        return any(path.is_file() for path in _places(source))
    if user_path(source).exists() or not (hub := _ON_THE_HUB.fullmatch(source)):
        return user_path(source).exists()
    cached = try_to_load_from_cache(hub["repo"], hub["file"] or files[0], revision=hub["revision"])
    return (_copies(hub) / (hub["file"] or "")).exists() or isinstance(cached, str)


def _copies(hub: re.Match[str]) -> Path:
    return weights_folder() / (hub["name"] + (f"@{hub['revision']}" if hub["revision"] else ""))


def _places(address: str) -> tuple[Path, Path]:
    """Return where a copy of this address that was made by hand would be, and where its download goes."""
    name = PurePosixPath(address.partition("?")[0]).name
    return weights_folder() / name, weights_folder() / "downloads" / f"{key_of(address)}-{name}"


@cache
def _from_hub(repo: str, revision: str | None, file: str | None, files: tuple[str, ...]) -> Path:
    """Download one file, or a model's `files`, from the hub, and return the file or their folder.

    The result is cached, so that a run keeps to one version of a repository. Files are asked for by name, as
    transformers does, because a mirror of the hub may serve them without listing them.
    """

    def download(name: str) -> Path:
        return Path(hf_hub_download(repo, name, revision=revision))

    if file:
        return download(file)
    folder = download(files[0]).parent
    if _WEIGHTS in files:
        try:
            download(_WEIGHTS)
        except errors.EntryNotFoundError:  # A large model comes in shards.
            shards = json.loads(download(f"{_WEIGHTS}.index.json").read_bytes())["weight_map"].values()
            for shard in sorted(set(shards)):
                download(shard)
    return folder


def _from_address(address: str) -> Path:
    copy, path = _places(address)
    found = [each for each in (copy, path) if each.is_file()]
    if found:
        return found[0]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path.parent):  # Every process of a run asks at once.
            if not path.is_file():
                _download(address, path)
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise PaveError(f"{address}: cannot be downloaded ({error}); fetch it by hand, and save it as {copy}") from None
    return path


def _download(address: str, path: Path) -> None:
    with urllib.request.urlopen(address, timeout=_TIMEOUT_S) as answer, atomic(path) as partial:
        size = int(answer.headers.get("Content-Length", 0))
        with partial.open("wb") as file:
            blocks = iter(lambda: answer.read(_BLOCK_BYTES), b"")
            file.writelines(track(blocks, f"Downloading {address}", math.ceil(size / _BLOCK_BYTES)))
        if partial.stat().st_size < size:
            raise OSError(f"it ended after {partial.stat().st_size} of {size} bytes")


def tensor_files(path: Path) -> list[Path]:
    """Return a folder's `model*.safetensors` files, or the path itself if it is not a folder."""
    files = sorted(path.glob("model*.safetensors")) if path.is_dir() else [path]
    if not files:
        raise PaveError(f"{path}: holds no model.safetensors; name the folder of a model, or a checkpoint file")
    return files


def weights_digest(source: str | None) -> str:
    """Return a hash of a source's weight files, so that other weights under the same name are noticed.

    A part without weights counts as random.
    """
    if not source or source == RANDOM:
        return RANDOM
    return key_of(
        [_digest(file, file.stat().st_size, file.stat().st_mtime_ns) for file in tensor_files(locate(source))]
    )


def tokenizer_file(source: str) -> Path:
    """Return the tokenizer file that a source names, or the `tokenizer.json` in its folder."""
    path = locate(source, TOKENIZER_FILES)
    path = path / TOKENIZER_FILES[0] if path.is_dir() else path
    if not path.is_file():
        raise PaveError(f"{path}: no such tokenizer")
    return path


@cache
def _digest(path: Path, _size: int, _modified_ns: int) -> str:
    return file_digest(path)
