"""The calibration board, flat on the twin's table."""

from dataclasses import replace

import numpy as np

from pave_ops.calibration.board import CELLS, SQUARE_MM, black_cells
from pave_sim.model import TABLE_HEIGHT_M
from pave_sim.tasks.tabletop import scene as tabletop

CENTRE_M = np.array([0.5, 0, TABLE_HEIGHT_M + 0.001])
_CELL_M, _CELLS = SQUARE_MM / CELLS / 1e3, black_cells()


def _patch(row, column, rows, columns, grey, lift_m):
    """Its top is away from the robot."""
    x, y = CENTRE_M[:2] + _CELL_M * (np.array(_CELLS.shape) / 2 - (row + rows / 2, column + columns / 2))
    size = f"{rows * _CELL_M / 2} {columns * _CELL_M / 2} 1"
    look = f'rgba="{grey} {grey} {grey} 1" contype="0" conaffinity="0"'
    return f'<geom type="plane" size="{size}" pos="{x} {y} {CENTRE_M[2] + lift_m}" {look}/>'


_XML = _patch(-4, -4, *np.add(_CELLS.shape, 8), 1, -1e-4) + "".join(
    _patch(row, start, 1, end - start, 0, 0)
    for row, cells in enumerate(_CELLS)
    for start, end in np.flatnonzero(np.diff(cells, prepend=False, append=False)).reshape(-1, 2)
)
TASK = replace(tabletop.TASK, name="board", bodies_xml=_XML, place=lambda twin, layout: None)
