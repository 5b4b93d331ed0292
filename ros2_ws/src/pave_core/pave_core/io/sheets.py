"""Reading and writing CSV files, in the forms that spreadsheets save and open."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pave_core.errors import PaveError, choices_hint, reason
from pave_core.io.settings import fold

MAX_SHEET_BYTES = 1 << 24
_MAX_TITLE_ROWS = _MAX_FAULTS = 20
_FORMULA_STARTS = tuple("=+-@")


class Row(NamedTuple):
    """One row of a CSV file."""

    place: str
    """The file and the line, for error messages."""
    cells: dict[str, str]
    """The text of each cell that is not empty, by column name."""


def sheet_bytes(columns: Iterable[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Return the bytes of a CSV file in which no text can run as a formula. `read_sheet` undoes that escaping."""

    def cell(value: object) -> object:
        if isinstance(value, list):
            return json.dumps(value)
        return f"'{value}" if isinstance(value, str) and _like_a_formula(value) else value

    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns))
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _like_a_formula(text: str) -> bool:
    return text.lstrip("'").lstrip().startswith(_FORMULA_STARTS)


def read_sheet(
    path: Path, columns: Collection[str], key: str, required: Collection[str] = (), others: bool = False
) -> list[Row]:
    """Read the rows below the header of a CSV file, whose separator may be a comma, semicolon, tab or `|`.

    Args:
        path: The file to read.
        columns: The names of the known columns.
        key: The column that identifies the header, which is the first row with this title and at least one more.
        required: The columns that the header must have.
        others: Whether to ignore unknown columns. Otherwise they are an error, unless their title starts with `#`.
    """
    text = _text(path)
    for delimiter in ",;\t|":
        rows = _rows(path, text, delimiter)
        header = _header(rows, key)
        if header is not None:
            line, titles = header
            names = [fold(title) for title in titles]
            missing = [name for name in required if name not in names]
            if missing:
                raise PaveError(f"{path}: line {line}: no column {missing[0]}; it needs {', '.join(required)}")
            names = [name if name in columns or not others else "#" for name in names]
            _check_header(f"{path}: line {line}", names, columns)
            return [_row(f"{path}: line {n}", names, cells) for n, cells in rows if cells != titles]
    needed = required or [key]
    rest = ", ".join(column for column in columns if column not in needed)
    plural = "s" if len(needed) > 1 else ""
    raise PaveError(f"{path}: no header row; it needs the column{plural} {', '.join(needed)}, and any of {rest}")


def list_faults(faults: Sequence[str]) -> str:
    """Return the first faults of a CSV file's rows, one to a line, and how many more there are."""
    more = [f"and {len(faults) - _MAX_FAULTS} more"] if len(faults) > _MAX_FAULTS else []
    return "\n".join([*faults[:_MAX_FAULTS], *more])


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SHEET_BYTES + 1)
    except OSError as error:
        raise PaveError(f"{path}: {reason(error)}") from None
    if len(data) > MAX_SHEET_BYTES:
        raise PaveError(f"{path}: larger than the limit of {MAX_SHEET_BYTES >> 20} MiB")
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise PaveError(f"{path}: a workbook; save it as CSV")
    try:
        return data.decode(json.detect_encoding(data)).rstrip("\x1a")
    except UnicodeDecodeError as error:
        # The bytes do not say which code page they are in, and a wrong guess would change an instruction.
        line = data.count(b"\n", 0, error.start) + 1
        raise PaveError(f"{path}: line {line}: not UTF-8; save the sheet as CSV UTF-8") from None


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, or a quote that is never closed would swallow every later row.
    reader = csv.reader(
        io.StringIO(text.replace("\0", ""), newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for cells in reader:
            stripped = [" ".join(cell.split()) for cell in cells]
            if any(stripped):
                yield line, stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise PaveError(f"{path}: line {line}: not a CSV sheet ({error}); check its quotes") from None


def _header(rows: Iterator[tuple[int, list[str]]], key: str) -> tuple[int, list[str]] | None:
    with suppress(PaveError):  # Quotes look wrong under the wrong separator.
        for line, titles in islice(rows, _MAX_TITLE_ROWS):
            if key in map(fold, titles) and sum(map(bool, titles)) > 1:
                return line, titles
    return None


def _check_header(place: str, names: list[str], columns: Collection[str]) -> None:
    for name in filter(None, names):
        if name not in columns and not name.startswith("#"):
            hint = choices_hint(name, columns)
            raise PaveError(f"{place}: unknown column {name!r}; {hint} (start a column of your own with #)")
        if name != "#" and names.count(name) > 1:
            raise PaveError(f"{place}: the column {name} is repeated")


def _row(place: str, names: list[str], cells: list[str]) -> Row:
    found = {}
    for column, cell in enumerate(cells):
        if not cell:
            continue
        if column >= len(names) or not names[column]:
            raise PaveError(f"{place}: {cell[:40]!r} is under no column; quote text that holds the separator")
        found[names[column]] = cell[1:] if cell.startswith("'") and _like_a_formula(cell) else cell
    return Row(place, found)
