"""A rule of one's own for what trains: half demonstrations, and half corrections from rollouts that succeeded.

With this folder on PYTHONPATH:

    pave round work --set data_use=good_corrections:RULE
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pave_train.data.data_use.rule import Frames, Selection, Source


class GoodCorrections:
    """It has the `DataUse` protocol."""

    reads_labels = False
    shuffles_labels = False
    predicts_in_rounds = True

    def select(self, frames: Frames, shares: Mapping[str, float]) -> Selection:
        """Choose the sources of a batch. The demonstrations come first."""
        demonstrations = Source(frames.has_chunk & frames.demonstrated, 0.5)
        corrections = Source(frames.has_chunk & frames.corrected & frames.succeeded, 0.5)
        return Selection(
            sources=(demonstrations, corrections),
            imitated=frames.has_chunk,
            predicts=np.ones_like(frames.has_chunk),
        )


RULE = GoodCorrections()
