"""What a page shows, in an operator's words."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from pave_console.blind_trials import Evaluation
from pave_console.collection.choices import TARGETS, due_round
from pave_console.collection.running import Collection
from pave_console.console import Console
from pave_console.page.advice import next_step
from pave_console.page.questions import questions
from pave_console.page.streams import stream_names
from pave_console.programme import Entry
from pave_console.seat import Viewer
from pave_console.stack import Snapshot
from pave_core.episode import EpisodeFacts, Kind, Source
from pave_core.messages.values import Activity

_BANNERS = {
    None: ("lost", "No controller", "It is not running, or cannot be heard. If the robot moves, use the e-stop."),
    Activity.DISARMED: ("disarmed", "Disarmed", ""),
    Activity.IDLE: ("armed", "Armed, at rest", ""),
    Activity.OUTSIDE_LIMITS: ("holding", "Outside the limits", "Hold Jog to bring the arms back, then go home."),
    Activity.HOMING: ("policy", "Going home", ""),
    Activity.JOGGING: ("operator", "Jogging back", ""),
    Activity.TAKEOVER: ("operator", "Operator in control", "Nothing is being recorded."),
}
_MODES = {"dry_run": "Dry run: nothing is commanded", "watch": "Recording only: a stop cannot hold the robot"}
_DOING = {"arm": "Arming…", "start": "Starting…"}
_SHORT_OF_DISK_MB = 10_000


def page_state(console: Console, viewer: Viewer) -> dict[str, Any]:
    """Return everything that one page shows, ready to be sent as JSON."""
    snapshot = console.snapshot
    stack = console.stack
    programme = console.programme
    holder = console.seat.holder
    names = stream_names(stack.profile)
    blind = isinstance(programme, Evaluation)

    def hidden(text: str) -> str:
        return programme.hide(text) if isinstance(programme, Evaluation) else text

    def plain(text: str) -> str:
        text = hidden(text)
        for topic in sorted(names, key=len, reverse=True):
            text = text.replace(topic, names[topic])
        return text if text.startswith("/") else text[:1].upper() + text[1:]

    progress = programme.progress()
    episode = console.open_episode
    objections = console.objections()
    tone, headline, detail = _banner(console, snapshot, episode)
    entry = programme.entry(console.episode) if console.episode else Entry("")
    if tone in ("disarmed", "armed"):
        detail = _DOING.get(console.doing) or snapshot.warning or _last(entry)
    if holder is not viewer:
        objections = dict.fromkeys(objections, "this page is only watching")
    ignored_press = console.teleop.ignored_press(snapshot) if holder is viewer else ""
    shown = progress._replace(
        instruction=episode.instruction if episode else progress.instruction,
        objection=hidden(progress.objection),
        advice=hidden(progress.advice),
    )
    policy_id = "" if blind else snapshot.policy_id
    return {
        "time_ms": time.monotonic() * 1e3,
        "timeout_ms": console.seat.timeout_s * 1e3,
        "robot": " · ".join(filter(None, [stack.profile.name, stack.platform.value, policy_id])),
        "mode": _MODES.get(stack.mode, ""),
        "tone": tone,
        "headline": headline,
        "detail": plain(detail),
        "advice": hidden(next_step(console, viewer, progress)),
        "coaching": _coaching(console, snapshot, episode),
        "notice": plain(ignored_press or console.notice.text),
        "notice_number": console.notice.number,
        "episode": console.episode and console.episode.id,
        "outcome": entry.outcome or None,
        "last": plain(_last(entry)) if tone == "stopped" else "",
        "questions": questions(console, plain),
        "undo_needs_outcome": console.undo_needs_outcome,
        "commands": holder is viewer,
        "commands_heard": viewer.commands_heard,
        "holder": holder and (holder.name or "Another page"),
        "may_take": not console.seat.objection(viewer, console.armed),
        "armed": console.armed,
        "steers": console.teleop.steers,
        "jog": snapshot.activity in (Activity.OUTSIDE_LIMITS, Activity.JOGGING),
        "enabled": [name for name, objection in objections.items() if not objection],
        "objections": {name: hidden(objection) for name, objection in objections.items()},
        "asks_blame": tone == "stopped" and bool(snapshot.episode_id) and not _demonstrating(episode),
        "invalid_if": programme.plan.invalid_if if isinstance(programme, Evaluation) else None,
        "progress": shown._asdict(),
        "used": snapshot.frames / episode.step_limit if episode else None,
        "settings": programme.settings.model_dump() if isinstance(programme, Collection) else None,
        "usual": None if blind else _usual(snapshot),
        "tasks": list(stack.profile.tasks),
        "cameras": {name: name in snapshot.images for name in stack.profile.cameras},
        "health": [
            {"name": each.name, "fault": plain(each.fault), "age_ms": each.age_ms}
            for each in (*snapshot.streams, *snapshot.nodes)
        ],
        "figures": {"inference": _inference(snapshot, blind), "disk": _disk(snapshot)},
    }


def _banner(console: Console, snapshot: Snapshot, episode: EpisodeFacts | None) -> tuple[str, str, str]:
    if snapshot.activity == Activity.STOPPED:
        return "stopped", "Stopped", snapshot.stop_cause
    if snapshot.activity != Activity.EPISODE:
        return _BANNERS[snapshot.activity]
    verdict = f"the twin's judge says: {console.verdict}" if console.verdict else ""
    if snapshot.in_control == Source.POLICY:
        return "policy", "Policy in control", verdict
    if snapshot.in_control != Source.NONE:
        return "operator", "Operator in control", verdict
    waits_for = "Take over to demonstrate." if _demonstrating(episode) else "Resume the policy, or end the episode."
    return "holding", "Episode on hold", verdict or waits_for


def _coaching(console: Console, snapshot: Snapshot, episode: EpisodeFacts | None) -> str:
    """Return advice on the last correction, in a rollout only.

    Only a rollout's corrections teach. A takeover in a trial is a rescue, and should not be drawn out.
    """
    if snapshot.activity != Activity.EPISODE or episode is None or episode.kind != Kind.ROLLOUT:
        return ""
    return console.corrections.advice()


def _demonstrating(episode: EpisodeFacts | None) -> bool:
    return episode is not None and episode.kind == Kind.DEMONSTRATION


def _last(entry: Entry) -> str:
    if not entry.outcome:
        return ""
    reason = f" ({entry.reason})" if entry.reason else ""
    return f"last episode: {entry.outcome}{reason} · {entry.name}"


def _usual(snapshot: Snapshot) -> dict[str, dict[str, int]]:
    """Return the round and the target that the form offers at first for each kind of episode."""
    return {kind.value: {"round": due_round(kind, snapshot), "target": target} for kind, target in TARGETS.items()}


def _inference(snapshot: Snapshot, blind: bool) -> dict[str, object]:
    slowest_ms = float(np.percentile(snapshot.inference_ms or [0], 99))
    bad = slowest_ms > snapshot.inference_limit_ms
    if blind:  # Models of two sizes would give themselves away, and so would a count that begins anew.
        return {"value": "Slow" if bad else "Hidden", "note": "blind trials", "bad": bad}
    if not (snapshot.policy_id and snapshot.inference_ms):
        return {"value": "None", "note": "no chunk yet" if snapshot.policy_id else "no policy", "bad": False}
    note = f"p99 {slowest_ms:.0f}, limit {snapshot.inference_limit_ms:.0f}"
    return {"value": f"{snapshot.inference_ms[-1]:.0f} ms", "note": note, "bad": bad}


def _disk(snapshot: Snapshot) -> dict[str, object]:
    if snapshot.free_mb is None:
        return {"value": "Unknown", "note": "no recorder", "bad": True}
    return {"value": f"{snapshot.free_mb / 1e3:,.1f} GB", "note": "", "bad": snapshot.free_mb < _SHORT_OF_DISK_MB}
