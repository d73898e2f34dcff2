"""Text in columns."""

from collections.abc import Iterable, Sequence


def aligned(rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    cells = [[str(cell) for cell in row] for row in rows]
    # One long cell must not push a whole column off the screen.
    widths = [
        max((len(cell) for cell in column if len(cell) <= 60), default=0)
        for column in zip(*cells, strict=True)
    ]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
