"""A folder on the robot, reached through rsync. Nothing else runs there, so it works with a restricted key too."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from pave_core.errors import PaveError

_TIMEOUT_S = 120
_FROM_INPUT = "--from0", "--files-from=-", "--"
_VANISHED = 24
"""rsync's exit status when a file vanished while it was listed, as the recorder's temporary ones do."""
_LISTED = re.compile(rb"-\S+\s+[\d,.]+ \S+ \S+ (.+)")
_ESCAPED = re.compile(rb"\\#([0-7]{3})")


class Remote:
    """`HOST:FOLDER`, or a folder of this computer such as a mounted disk. File names are relative to it."""

    def __init__(self, place: str) -> None:
        host, colon, folder = place.partition(":")
        self.host = host if colon and "/" not in host else ""
        if self.host.startswith("-") or not place:
            raise PaveError(f"{place!r}: expected HOST:FOLDER, or a folder")
        # rsync starts in the home folder, and takes a protected ~ for a name.
        root = f"{host}:{folder.removeprefix('~/') or '.'}" if self.host else str(Path(place).expanduser().absolute())
        self._root = root.rstrip("/") + "/"
        self._name = place

    def __str__(self) -> str:
        return self._name

    def files(self, recursive: bool = True) -> list[PurePosixPath]:
        """List the folder's regular files."""
        lines = self._run("--list-only", "--recursive" if recursive else "--dirs", "--", self._root).splitlines()
        return [_name(match[1]) for line in lines if (match := _LISTED.fullmatch(line))]

    def fetch(self, names: Iterable[PurePosixPath], into: Path) -> None:
        """Copy files to the folder `into`. A copy that an earlier call left unfinished or damaged is repaired."""
        into.mkdir(parents=True, exist_ok=True)
        progress = ["--info=progress2"] if sys.stderr.isatty() else []
        options = "--times", "--partial", "--ignore-times", "--chmod=u+rw", *progress
        self._run(*options, *_FROM_INPUT, self._root, f"{into.absolute()}/", names=names, show=True)

    def differing(self, names: Iterable[PurePosixPath], folder: Path, quickly: bool = False) -> set[PurePosixPath]:
        """Return the files that are missing or differ in `folder`: by checksum, or if `quickly` by size and time."""
        names = list(names)
        if not names:
            return set()
        options = "--dry-run", "--times" if quickly else "--checksum", "--out-format=%i %n"
        lines = self._run(*options, *_FROM_INPUT, self._root, f"{folder.absolute()}/", names=names).splitlines()
        return {_name(line.split(b" ", 1)[1]) for line in lines if line.startswith(b">f")}

    def delete(self, names: Iterable[PurePosixPath]) -> None:
        """Delete exactly these files, and the folders that they leave empty."""
        paths = {path for name in names for path in (name, *name.parents[:-1])}
        rules = [f"+ /{_literal(str(path))}" for path in sorted(paths)]
        with tempfile.TemporaryDirectory() as empty:
            # Mirroring an empty folder deletes all that the rules include, and no more.
            options = "--recursive", "--delete", "--from0", "--filter=merge -", "--"
            self._run(*options, f"{empty}/", self._root, names=[*rules, "- *"])

    def _run(self, *arguments: str, names: Iterable[object] = (), show: bool = False) -> bytes:
        try:
            done = subprocess.run(
                ["rsync", "--protect-args", f"--timeout={_TIMEOUT_S}", *arguments],
                input=b"".join(os.fsencode(str(name)) + b"\0" for name in names),
                stdout=2 if show else subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except FileNotFoundError:
            raise PaveError(
                "rsync is not installed; it is needed here and on the robot: sudo apt-get install rsync"
            ) from None
        if done.returncode not in (0, _VANISHED):
            causes = os.fsdecode(done.stderr).strip().splitlines() or [f"status {done.returncode}"]
            raise PaveError(f"{self}: {causes[0]}")
        return done.stdout or b""


def _name(listed: bytes) -> PurePosixPath:
    path = PurePosixPath(os.fsdecode(_ESCAPED.sub(lambda match: bytes([int(match[1], 8)]), listed)))
    if path.is_absolute() or ".." in path.parts:
        raise PaveError(f"rsync listed {path}, which is outside the folder")
    return path


def _literal(name: str) -> str:
    """Return a pattern that matches only this name. rsync reads a backslash as an escape only beside a wildcard."""
    return re.sub(r"[][*?\\]", r"\\\g<0>", name) if re.search(r"[*?[]", name) else name
