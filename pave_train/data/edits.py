"""What people set afterwards, and the episode that results. Its file and its bag never change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final, Literal

import numpy as np
from pydantic import AwareDatetime, NonNegativeInt, PositiveInt

from pave_core.arrays import Bools, Ints
from pave_core.episode import EpisodeFacts, EventKind, Kind, Outcome, Source
from pave_core.errors import PaveError
from pave_core.io.files import Model
from pave_train.data.layout import Event, Frames

MASKED = "masked by an edit"
PART_MARK = "@"
"""A part of a split recording has the recording's id, this mark, and its first frame's number. No file's id has it."""
AS_RECORDED: Final = "as recorded"
"""An outcome that takes back the outcomes of earlier edits, so that the recorded outcome and reason apply again."""

Cause = Literal["perception", "grasp", "sequencing", "placement", "recovery", "termination"]
"""Why an attempt failed, by the paper's Appendix B.13."""


class Span(Model):
    """Frames of the untrimmed episode, both ends included. The times keep it in place if the episode is made again."""

    first: NonNegativeInt
    first_ns: int
    last: NonNegativeInt | None = None
    """The last frame; None for the episode's end, wherever a fuller copy puts that."""
    last_ns: int = 0

    def __str__(self) -> str:
        return f"{self.first}..{'' if self.last is None else self.last}"

    def rows(self, time_ns: Ints) -> slice:
        """Return the slice that the span covers among frames with the times `time_ns` [L]."""

        def find(frame: int, at_ns: int) -> int:
            return frame if frame < len(time_ns) and time_ns[frame] == at_ns else int(np.abs(time_ns - at_ns).argmin())

        first = self.first and find(self.first, self.first_ns)
        last = len(time_ns) - 1 if self.last is None else find(self.last, self.last_ns)
        return slice(min(first, last), max(first, last) + 1)


class EditReference(Model):
    """A reference to an earlier edit of the same episode.

    Two copies of a log may give the same number to different edits, so the id decides.
    """

    id: str
    number: PositiveInt

    def __str__(self) -> str:
        return f"edit {self.number}"


class Change(Model):
    """What one edit sets. None leaves a thing as it was."""

    reset: bool = False
    """First take back every earlier edit of the episode."""
    undo: EditReference | None = None
    """Take back this one edit, which may itself be an undo or a reset."""
    outcome: Literal["success", "failure", "unknown", "invalid", "as recorded"] | None = None
    task: str | None = None
    step_limit: NonNegativeInt | None = None
    """The step limit of the new `task`."""
    instruction: str | None = None
    corrections: Literal["keep", "reject"] | None = None
    corrections_in: Span | None = None
    """If given, the verdict applies only to the corrections that have a frame in this span."""
    trim: Span | None = None
    """The frames that stay."""
    mask: tuple[Span, ...] = ()
    exclude: bool | None = None
    cause: tuple[Cause, ...] | None = None
    """The primary cause, and then any others."""
    spill: bool | None = None
    takeover: tuple[Span, ...] | None = None
    """Further spans in which a person had taken over. An empty tuple takes back those that edits have marked."""
    split: tuple[Span, ...] | None = None
    """The episodes that the recording consists of. An empty tuple makes it one episode again."""

    @property
    def trains(self) -> bool:
        """Whether the change can affect training, rather than only the report."""
        return bool(self.model_dump(exclude_defaults=True).keys() - {"reset", "cause", "spill"})


class Origin(Model):
    """The stretch of another recorder's recording that an episode was made from.

    Such an episode is named by its content, so another profile or scale gives it another id. This stays the same.
    """

    key: str
    first_ns: int
    last_ns: int

    def overlaps(self, other: Origin) -> bool:
        """Return whether the two are of one recording, and share at least half of the shorter one's time."""
        return self._shares(other, 0.5 * min(self.last_ns - self.first_ns, other.last_ns - other.first_ns))

    def coincides(self, other: Origin) -> bool:
        """Return whether the two are the same stretch of one recording: they share 80% of the longer one's time."""
        return self._shares(other, 0.8 * max(self.last_ns - self.first_ns, other.last_ns - other.first_ns))

    def _shares(self, other: Origin, least_ns: float) -> bool:
        shared_ns = min(self.last_ns, other.last_ns) - max(self.first_ns, other.first_ns)
        return self.key == other.key and shared_ns >= least_ns


class Edit(Model):
    """One entry of the log."""

    id: str
    number: PositiveInt
    """Edits apply in this order."""
    time: AwareDatetime
    author: str
    episode_id: str
    change: Change
    reason: str = ""
    origin: Origin | None = None


_WITHOUT_EFFECT = (Change(), Change(reset=True))


def taken_back(edits: Sequence[Edit]) -> dict[str, Edit]:
    """Find those of one episode's edits that no longer count. Returns, by id, the undo or reset that took each back."""
    takers: dict[str, Edit] = {}
    for index in reversed(range(len(edits))):
        edit = edits[index]
        if edit.id in takers:
            continue
        if edit.change.undo:
            takers.setdefault(edit.change.undo.id, edit)
        if edit.change.reset:
            return {earlier.id: edit for earlier in edits[:index]} | takers
    return takers


def in_force(edits: Sequence[Edit]) -> tuple[Edit, ...]:
    """Reduce one episode's log to the edits that shape it now. Those that only take others back are dropped too."""
    gone = taken_back(edits)
    standing: list[Edit] = []
    for edit in edits:
        if edit.id in gone or edit.change.undo:
            continue
        standing.append(edit)
        if edit.change.outcome == AS_RECORDED:
            standing = [_without_outcome(each) for each in standing]
    return tuple(edit for edit in standing if edit.change not in _WITHOUT_EFFECT)


def _without_outcome(edit: Edit) -> Edit:
    return edit.model_copy(update={"change": edit.change.model_copy(update={"outcome": None})})


def split_of(edits: Sequence[Edit]) -> tuple[Span, ...]:
    """Return the parts that these edits split a recording into; empty if it stays whole."""
    return next((edit.change.split for edit in edits[::-1] if edit.change.split is not None), ())


def takeovers_of(edits: Sequence[Edit]) -> tuple[Span, ...]:
    """Return the spans that these edits mark as takeovers."""
    spans: tuple[Span, ...] = ()
    for edit in edits:
        if edit.change.takeover is not None:
            spans = (*spans, *edit.change.takeover) if edit.change.takeover else ()
    return spans


def part_facts(facts: EpisodeFacts, part_id: str, edits: Sequence[Edit]) -> EpisodeFacts:
    """Return the facts of one part of a split recording. `edits` are the recording's and the part's own, in order."""
    facts = edited_facts(facts, edits).model_copy(update={"id": part_id})
    if facts.kind == Kind.DEMONSTRATION or facts.outcome.excluded:
        return facts
    # A part of a rollout did not earn the outcome that the whole had before it was split.
    last_split = max(i for i, edit in enumerate(edits) if edit.change.split)
    since = [edit for i, edit in enumerate(edits) if i >= last_split or edit.episode_id == part_id]
    if any(edit.change.outcome is not None for edit in since):
        return facts
    return facts.model_copy(update={"outcome": Outcome.UNKNOWN, "reason": "a part of a recording"})


def edited_facts(facts: EpisodeFacts, edits: Sequence[Edit]) -> EpisodeFacts:
    """Return the facts after `edits`. An exclusion hides the outcome until the episode is included again."""
    values = facts.model_dump()
    exclusion = None
    for edit in edits:
        change = edit.change
        if change.outcome is not None:
            values |= {"outcome": Outcome(change.outcome), "reason": edit.reason}
        if change.task is not None:
            if values["instruction"] == values["task"]:  # The task was given in words.
                values["instruction"] = change.task
            values |= {"task": change.task, "step_limit": change.step_limit or 0}
        if change.instruction is not None:
            values["instruction"] = change.instruction
        if change.corrections is not None and change.corrections_in is None:
            values["corrections_kept"] = change.corrections == "keep"
        if change.exclude is not None:
            exclusion = {"outcome": Outcome.DISCARDED, "reason": edit.reason or "excluded"} if change.exclude else None
    return EpisodeFacts.model_validate(values | (exclusion or {})) if edits else facts


@dataclass(frozen=True)
class View:
    """An episode's frames after its edits."""

    frames: Frames
    rows: range
    """The indices of the stored frames that remain."""
    events: tuple[Event, ...]
    correction_kept: Bools


def edited_frames(
    stored: Frames, facts: EpisodeFacts, events: tuple[Event, ...], edits: Sequence[Edit], part: Span | None = None
) -> View:
    """Apply takeovers, masks, verdicts and the last trim, and keep only `part`. `facts` and `events` are as stored."""
    frames = stored
    takeovers = takeovers_of(edits)
    if takeovers:
        frames, events = _taken_over(stored, events, takeovers)
    correction = frames.source == Source.CORRECTION
    run = np.cumsum(np.diff(correction.astype(int), prepend=0) != 0)
    kept = correction & facts.corrections_kept
    rows = range(len(correction))
    for edit in edits:
        change = edit.change
        if change.corrections is not None:
            within = change.corrections_in.rows(stored.time_ns) if change.corrections_in else slice(None)
            kept[correction & np.isin(run, run[within])] = change.corrections == "keep"
        if change.trim is not None:
            rows = range(len(correction))[change.trim.rows(stored.time_ns)]
        for span in change.mask:
            frames = _masked(frames, span.rows(stored.time_ns), MASKED + (f": {edit.reason}" if edit.reason else ""))
    if part is not None:
        within = part.rows(stored.time_ns)
        rows = range(max(rows.start, within.start), min(rows.stop, within.stop))
        if not rows:
            raise PaveError(f"the trim leaves no frame of the part {part} of episode {facts.id}")
        events = tuple(event for event in events if _is_within(event, within, len(correction)))
    if frames is not stored or len(rows) < len(correction):
        columns = {name: values[rows.start : rows.stop] for name, values in vars(frames).items()}
        columns["segment"] = _renumbered(columns["segment"])
        for values in columns.values():
            values.flags.writeable = False
        frames = Frames(**columns)
        events = tuple(e.model_copy(update={"frame": min(max(0, e.frame - rows.start), len(rows))}) for e in events)
    return View(frames, rows, events, kept[rows.start : rows.stop])


def _is_within(event: Event, rows: slice, length: int) -> bool:
    """Return whether an event lies in `rows`. One after the recording's last frame counts as being at that frame."""
    return bool(rows.start <= min(event.frame, length - 1) < rows.stop)


def _taken_over(frames: Frames, events: tuple[Event, ...], spans: Sequence[Span]) -> tuple[Frames, tuple[Event, ...]]:
    """Make corrections of these frames, in segments of their own, as if the takeovers had been recorded."""
    marked = np.zeros_like(frames.valid)
    for span in spans:
        marked[span.rows(frames.time_ns)] = True
    recorded = frames.source == Source.CORRECTION
    change = np.diff((marked | recorded).astype(int), prepend=0)
    new_segment = frames.valid & ((change != 0) | (np.diff(frames.segment, prepend=-1) != 0))
    starts = np.flatnonzero((change > 0) & ~recorded).tolist()
    added = [Event(kind=EventKind.TAKEOVER, cause="marked by an edit", origin="edit", frame=t) for t in starts]
    frames = replace(
        frames,
        source=np.where(marked, Source.CORRECTION.value, frames.source),
        policy_id=np.where(marked, "", frames.policy_id),
        chunk_id=np.where(marked, 0, frames.chunk_id),
        chunk_index=np.where(marked, 0, frames.chunk_index),
        segment=np.where(frames.valid, np.cumsum(new_segment) - 1, -1),
    )
    return frames, tuple(sorted((*events, *added), key=lambda event: event.frame))


def _masked(frames: Frames, rows: slice, reason: str) -> Frames:
    masked = np.zeros_like(frames.valid)
    masked[rows] = frames.valid[rows]
    numbers = ("state", "action", "action_asked", "joints", "posture")
    return replace(
        frames,
        valid=frames.valid & ~masked,
        segment=np.where(masked, -1, frames.segment),
        invalid_reason=np.where(masked, reason, frames.invalid_reason),
        **{name: np.where(masked[:, None], np.nan, getattr(frames, name)) for name in numbers},
    )


def _renumbered(segment: Ints) -> Ints:
    starts = (np.diff(segment, prepend=-1) != 0) & (segment >= 0)
    return np.where(segment >= 0, np.cumsum(starts) - 1, -1)
