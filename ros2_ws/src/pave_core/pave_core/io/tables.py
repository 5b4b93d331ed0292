"""Plain tables for a terminal or a log."""

from __future__ import annotations

from collections.abc import Sequence


def printable(text: str) -> str:
    """Replace unprintable characters with spaces, so that untrusted text cannot move the cursor or forge a line."""
    return "".join(character if character.isprintable() else " " for character in text)


def format_table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Format a table with text aligned left, numbers aligned right, and a dash for None.

    No cell is cut or wrapped, so that each can be copied.
    """

    def cell(value: object) -> str:
        return "-" if value is None else f"{value:,}" if isinstance(value, int) else printable(str(value))

    lines = [list(titles), *([cell(value) for value in row] for row in rows)]
    for column in range(len(titles)):
        width = max(len(line[column]) for line in lines)
        numeric = not any(isinstance(row[column], str) for row in rows)
        for line in lines:
            line[column] = line[column].rjust(width) if numeric else line[column].ljust(width)
    return "\n".join("  ".join(line).rstrip() for line in lines)
