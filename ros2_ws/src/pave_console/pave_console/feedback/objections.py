"""Why a button does nothing in the robot's present state. The controller has the last word."""

from __future__ import annotations

from pave_console.stack import Snapshot, Stack
from pave_core.episode import EpisodeFacts, Kind, Platform, Source
from pave_core.messages.values import Activity

_STATES = {
    None: "the controller is not heard",
    Activity.DISARMED: "the robot is disarmed, and no episode is running",
    Activity.IDLE: "the robot is armed, and no episode is running",
    Activity.OUTSIDE_LIMITS: "the arms are outside the limits",
    Activity.HOMING: "the robot is going home",
    Activity.JOGGING: "the arms are being jogged",
    Activity.TAKEOVER: "the operator is in control, and no episode is running",
    Activity.EPISODE: "an episode is running",
    Activity.STOPPED: "the robot is stopped; reset it",
}
_ARMED = frozenset(Activity) - {Activity.DISARMED, Activity.STOPPED}
_WORKS_IN = {
    "arm": {Activity.DISARMED},
    "home": {Activity.IDLE},
    "start": {Activity.IDLE},
    "success": {Activity.EPISODE},
    "failure": {Activity.EPISODE},
    "discard": set(Activity),
    "undo": set(Activity),
    "resume": {Activity.EPISODE},
    "reset": set(Activity) - {Activity.DISARMED, Activity.EPISODE},
    "takeover": _ARMED,
}


def state_objections(stack: Stack, snapshot: Snapshot, newest: EpisodeFacts | None) -> dict[str, str]:
    """Return each button's objection, which is empty where it works. `newest` is the open episode, or the last."""
    activity = snapshot.activity
    objections = {name: "" if activity in states else _STATES[activity] for name, states in _WORKS_IN.items()}
    watching = stack.mode == "watch"
    if activity == Activity.DISARMED and (watching or stack.platform == Platform.TWIN):
        objections["start"] = ""
    if watching:
        objections["arm"] = objections["takeover"] = "PAVE only records, and does not command the robot"
    objections["resume"] = objections["resume"] or _resume_objection(snapshot, newest)
    objections["discard"] = objections["discard"] or _discard_objection(newest)
    objections["undo"] = objections["undo"] or _undo_objection(stack, newest)
    return objections


def _resume_objection(snapshot: Snapshot, newest: EpisodeFacts | None) -> str:
    if newest is None or newest.id != snapshot.episode_id:
        return "the console has not heard of this episode"
    if newest.kind == Kind.DEMONSTRATION:
        return "a demonstration has no policy"
    if snapshot.in_control == Source.POLICY:
        return "the policy is already in control"
    return "" if snapshot.in_control == Source.NONE else "let go of the takeover first"


def _discard_objection(newest: EpisodeFacts | None) -> str:
    if newest is None:
        return "there has been no episode since the console started"
    return f"the last episode is already {newest.outcome}" if newest.ended and newest.outcome.excluded else ""


def _undo_objection(stack: Stack, newest: EpisodeFacts | None) -> str:
    if stack.mode == "dry_run":
        return "a dry run's episodes are never used"
    return "" if newest and newest.outcome.excluded else "the newest episode has not been discarded or struck"
