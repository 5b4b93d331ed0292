"""Which of a LeRobot dataset's features and numbers are a profile's cameras, state and action."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field

from pave_core.errors import PaveError, choices_hint
from pave_core.files import Model, validate
from pave_core.profile import TOOL_NAMES, Profile, joint_names
from pave_train.data.command_ticks import RATE_TOLERANCE
from pave_train.formats.lerobot_layout import ACTION, IMAGES, INTERVENTION, JOINTS, POSTURE, STATE, Info

_STATE_KEYS, _ACTION_KEYS = (STATE, "state"), (ACTION, "actions")
_TAKEOVER_KEYS = (INTERVENTION, "is_intervention", "complementary_info.is_intervention")


class Choices(Model):
    """What a user says where the names do not."""

    features: dict[str, str] = Field(default_factory=dict)
    """By `state`, `action` or a camera's name."""
    by_order: bool = False
    """Take the numbers in their order, although the dataset has other names for them."""


class Numbers(NamedTuple):
    """Some of one feature's numbers."""

    feature: str
    indices: list[int]


class Columns(NamedTuple):
    """Where each part of a frame is."""

    cameras: dict[str, str]
    state: Numbers
    action: Numbers
    in_space: bool
    """Whether the two are in the profile's space. If not, they are joints, and `posture` is there."""
    joints: Numbers | None
    posture: Numbers | None
    takeover: str | None


def own_profile(info: Info, choices: Choices) -> Profile:
    """A profile that takes the dataset as it is. Its topics are placeholders."""

    def signal(part: str, keys: Sequence[str]) -> list[dict[str, object]]:
        feature = info.features[_feature(info, choices, part, keys)]
        names = feature.element_names
        unique = len(set(names)) == len(names) > 0
        return [
            {"topic": f"/{part}", "names": names if unique else [f"{part}_{i + 1}" for i in range(feature.shape[0])]}
        ]

    named = {feature: name for name, feature in choices.features.items()}
    names = [
        named.get(key, key.removeprefix(IMAGES)) for key, f in info.features.items() if f.dtype in ("image", "video")
    ]
    fields = {
        "name": info.robot_type or "lerobot",
        "rate_hz": info.fps,
        "cameras": {n: {"topic": f"/{n}"} for n in names},
    }
    return validate(
        Profile,
        fields | {"state": signal("state", _STATE_KEYS), "action": signal("action", _ACTION_KEYS)},
        "its features",
    )


def find_columns(info: Info, profile: Profile, choices: Choices) -> Columns:
    """Match by name. Numbers without names are taken in order, if there are just as many."""
    if abs(info.fps / profile.rate_hz - 1) > RATE_TOLERANCE:
        raise PaveError(f"it has {info.fps:g} frames a second, and the profile {profile.name} has {profile.rate_hz:g}")
    if unknown := sorted(choices.features.keys() - {"state", "action", *profile.cameras}):
        raise PaveError(
            f"--feature {unknown[0]}: no such part; {choices_hint(unknown[0], ['state', 'action', *profile.cameras])}"
        )
    cameras = {name: _feature(info, choices, name, (IMAGES + name, name)) for name in profile.cameras}
    if wrong := [key for key in cameras.values() if info.features[key].dtype not in ("image", "video")]:
        raise PaveError(f"the feature {wrong[0]} holds no images")
    state, action = _feature(info, choices, "state", _STATE_KEYS), _feature(info, choices, "action", _ACTION_KEYS)
    joints, posture = (
        _named(info, (own, state), joint_names(s)) for own, s in ((JOINTS, profile.state), (POSTURE, profile.posture))
    )
    takeover = next((key for key in _TAKEOVER_KEYS if key in info.features), None)
    commanded = _named(info, (action,), joint_names(profile.action))
    if profile.space == "tool" and not _named(info, (state,), TOOL_NAMES) and joints and posture and commanded:
        return Columns(cameras, joints, commanded, False, joints, posture, takeover)
    states, actions = (
        _numbers(info, *pair, choices) for pair in ((state, profile.state_names), (action, profile.action_names))
    )
    return Columns(cameras, states, actions, True, states if profile.space == "joint" else joints, posture, takeover)


def _feature(info: Info, choices: Choices, part: str, usual: Sequence[str]) -> str:
    keys = [choices.features[part]] if part in choices.features else usual
    if found := [key for key in keys if key in info.features]:
        return found[0]
    raise PaveError(f"no feature {keys[0]}; give --feature {part}=KEY; {choices_hint(keys[0], info.features)}")


def _named(info: Info, keys: Sequence[str], wanted: Sequence[str]) -> Numbers | None:
    for key in keys:
        names = info.features[key].element_names if key in info.features else []
        places = {spelt: i for i, name in enumerate(names) for spelt in (name, name.removesuffix(".pos"))}
        if wanted and len(set(names)) == len(names) and all(name in places for name in wanted):
            return Numbers(key, [places[name] for name in wanted])
    return None


def _numbers(info: Info, key: str, wanted: Sequence[str], choices: Choices) -> Numbers:
    if found := _named(info, (key,), wanted):
        return found
    feature = info.features[key]
    names, fits = feature.element_names, feature.shape == (len(wanted),)
    if fits and (choices.by_order or len(set(names)) < len(wanted)):
        return Numbers(key, list(range(len(wanted))))
    if not names:
        raise PaveError(f"the feature {key} has the shape {feature.shape}, and the profile has {len(wanted)} numbers")
    missing = next((name for name in wanted if name not in names), wanted[0])
    remedy = "; if only the names differ, give --by-order" * fits
    raise PaveError(f"the feature {key} has no {missing}; {choices_hint(missing, names)}{remedy}")
