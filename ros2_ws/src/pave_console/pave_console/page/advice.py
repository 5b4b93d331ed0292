"""What the operator should do next. It never names a button that does nothing now."""

from __future__ import annotations

from pave_console.console import Console
from pave_console.programme import Progress
from pave_console.seat import Viewer
from pave_core.episode import Kind, Platform, Source
from pave_core.messages.values import Activity, Origin

_AFTER_STOP = {
    Origin.OPERATOR: "Reset when the scene is safe.",
    Origin.CONSOLE: "Reset, and keep the page open and in view while the robot is armed.",
    Origin.CONTROLLER: "The controller's computer was late or was shut down. Reset, and tell an engineer if it recurs.",
    Origin.GUARD: "The robot was about to do something unsafe, or was not following. Check the arms, then reset.",
    Origin.POLICY: "The policy's answer was late or unusable. Check its computer, then reset.",
    Origin.DRIVER: "Commands were not getting through. Check the link to the robot, then reset.",
    Origin.RECORDER: "The episode could not be recorded. Check the disk, then reset.",
    Origin.ROBOT: "Release the e-stop if it is pressed, check the streams below, then reset.",
}
_WHILE_MOVING = {
    Activity.OUTSIDE_LIMITS: "Hold Jog until the arms are back inside the limits.",
    Activity.HOMING: "Wait until the arms are home. Take over or Stop interrupts them.",
    Activity.JOGGING: "Keep holding until the arms are back inside the limits.",
    Activity.TAKEOVER: "Let go when the arms are where you want them.",
}


def next_step(console: Console, viewer: Viewer, progress: Progress) -> str:
    """Return the advice that one page shows about what to do next."""
    activity = console.snapshot.activity
    if activity is None:
        return "Look at the terminal of the launch, and start it again if it has ended."
    if viewer is not console.seat.holder:
        finished = progress.done >= progress.target
        return _joined(_for_onlooker(console, viewer), progress.advice if finished else progress.setup)
    if activity == Activity.STOPPED:
        # A stop from before the console started has no event here.
        return _AFTER_STOP[console.stop.origin if console.stop else Origin.OPERATOR]
    if activity == Activity.EPISODE:
        return _in_episode(console)
    return _WHILE_MOVING.get(activity) or _joined(progress.setup, _at_rest(console, progress))


def _for_onlooker(console: Console, viewer: Viewer) -> str:
    if console.seat.objection(viewer, console.armed):
        return "This page watches, and can stop the robot."
    if console.stop and console.snapshot.activity == Activity.STOPPED:
        return f"Press Take command. {_AFTER_STOP[console.stop.origin]}"
    return "Press Take command to work from this page."


def _in_episode(console: Console) -> str:
    episode = console.open_episode
    if episode is None:
        return ""
    rescue = console.programme.entry(episode).reason
    if rescue:
        return f"End it with Success or Failure: {rescue}."
    in_control = console.snapshot.in_control
    if episode.kind == Kind.DEMONSTRATION:
        return "When the task is done or lost, end it with Success or Failure."
    if in_control == Source.NONE:
        return "Press Resume, take over again, or end it with Success or Failure."
    if in_control != Source.POLICY:
        return "Let go once the setback is made good."
    purpose = "rescue it, which counts as a failure" if episode.kind == Kind.EVALUATION else "correct the policy"
    return f"End it with Success or Failure, or hold Take over to {purpose}."


def _at_rest(console: Console, progress: Progress) -> str:
    if console.doing:
        return "Wait, or press Stop to break off."
    if progress.advice:
        return progress.advice
    if console.snapshot.warning:
        return "Put right what the banner names, for it blocks a start."
    objections = console.objections()
    needs_arming = console.stack.platform == Platform.HARDWARE and console.stack.mode != "watch" and not console.armed
    objection = objections["arm" if needs_arming else "start"]
    if objection:
        return f"Wait: {objection}."
    if needs_arming:
        return "Press Arm."
    if console.stack.platform == Platform.TWIN:
        return "Press Start. It lays the table anew and arms the twin."
    return "Lay the scene, then press Start." if objections["home"] else "Lay the scene, go Home, then press Start."


def _joined(*sentences: str) -> str:
    return " ".join(sentence.strip() for sentence in sentences if sentence)
