"""The report's plot of predicted against recorded chunks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pave_train.data.dataset import Episode
from pave_train.evaluation.offline.record import OfflineEvaluation
from pave_train.report.charts import chunks_chart


class ChunkPlot(NamedTuple):
    """A held-out demonstration with a policy's chunks drawn over it."""

    episode: Episode
    svg: bytes


def chunk_plot(evaluation: OfflineEvaluation, episodes: Sequence[Episode], rate_hz: float) -> ChunkPlot | None:
    """Plot the demonstration that has the most chunks, whatever its error. Return None if the dataset has none left."""
    by_id = {episode.facts.id: episode for episode in episodes}
    counts = Counter(chunk.episode_id for chunk in evaluation.chunks if chunk.episode_id in by_id)
    for episode_id, _ in counts.most_common():
        episode = by_id[episode_id]
        chunks = evaluation.chunks_of(episode)
        if chunks:
            return ChunkPlot(episode, chunks_chart(episode.unedited().action, chunks, [*evaluation.actions], rate_hz))
    return None
