"""Which of a LeRobot dataset's features and numbers are a profile's cameras, state and action."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from pydantic import Field

from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import Model, validate
from pave_core.profile import Profile, Signal, joint_names
from pave_core.sensing import units
from pave_train.data.convert.ticks.command_ticks import RATE_TOLERANCE
from pave_train.data.formats.lerobot.layout import (
    ACTION,
    IMAGES,
    JOINTS,
    POSTURE,
    STATE,
    SUCCESS_KEYS,
    TAKEOVER_KEYS,
    Info,
)
from pave_train.data.formats.lerobot.names import JOIN, MODALITY, Modality, Names, names_of

NONE = "none"
"""Given as the feature for `outcome`, `takeover` or `task`, it means that no column is read for that part."""
_OPTIONAL_PARTS = ("outcome", "takeover", "task")
_USUAL_KEYS = {"state": (STATE, "state", f"joint_position{JOIN}gripper_position"), "action": (ACTION, "actions")}
_WORDS_ANNOTATIONS = ("human.action.task_description", "human.task_description", "language.language_instruction")


class Choices(Model):
    """The user's choices on how to read a dataset, where its metadata does not say."""

    features: dict[str, str] = Field(default_factory=dict)
    """The key of the feature to read for `state`, `action`, `outcome`, `takeover`, `task` or a camera's name."""
    by_order: bool = False
    """Take the numbers in their order, although the dataset has other names for them."""
    trust_timestamps: bool = False
    """Find images by time, although a video is longer or shorter than its episode."""
    scale: units.Rules = ()
    offset: units.Rules = ()


class Numbers(NamedTuple):
    """Some of one feature's numbers. Each, times its scale and plus its offset, is in the profile's units."""

    feature: str
    size: int
    """How many numbers the whole feature has."""
    indices: list[int]
    scale: tuple[float, ...] = ()
    offset: tuple[float, ...] = ()


class Columns(NamedTuple):
    """Where each part of a frame is."""

    cameras: dict[str, str]
    state: Numbers
    action: Numbers
    in_space: bool
    """Whether state and action are in the profile's space. If not, they are joints, and `posture` is set."""
    joints: Numbers | None
    posture: Numbers | None
    takeover: str | None
    outcome: str | None
    notes: tuple[str, ...]
    """Notes for the user on what was guessed."""


class Features:
    """A dataset's features, as its metadata describes them and its user chooses among them."""

    def __init__(self, info: Info, modality: Modality, choices: Choices) -> None:
        self._info = info
        self._modality = modality
        self._choices = choices

    def own_profile(self, absent: Collection[str]) -> Profile:
        """Infer a profile from the dataset's features, without depth maps and `absent` cameras. Topics are made up."""
        named = {key: name for name, key in self._choices.features.items()}
        cameras = [
            named.get(key, key.removeprefix(IMAGES))
            for key, feature in self._info.features.items()
            if feature.holds_images and not feature.is_depth_map and key not in absent
        ]
        fields: dict[str, object] = {
            "name": self._info.robot_type or "lerobot",
            "rate_hz": self._info.fps,
            "cameras": {name: {"topic": f"/{name}"} for name in cameras},
        }
        for part in ("state", "action"):
            names = self._names(self._numbers_key(part))
            fields[part] = [{"topic": f"/{part}", "names": names.unique or placeholders(part, names.size)}]
        return validate(Profile, fields, "its features")

    def columns(self, profile: Profile, inferred: bool, scaled_by_profile: bool) -> Columns:
        """Match the profile by name. Numbers without names are taken in order, if there are just as many.

        Args:
            profile: The robot.
            inferred: Whether that profile is `own_profile`.
            scaled_by_profile: Whether the scales and offsets of its signals apply.
        """
        self._check_fits(profile)
        state = self._numbers_key("state")
        action = self._numbers_key("action")
        joints = self._named((JOINTS, state), joint_names(profile.state))
        posture = self._named((POSTURE, state), joint_names(profile.posture))
        commanded = self._named((action,), joint_names(profile.action))
        notes: list[str] = []
        if (
            profile.space == "tool"
            and not self._named((state,), profile.tool_names)
            and joints
            and posture
            and commanded
        ):
            in_space = False
            states = joints
            actions = commanded
        else:
            in_space = True
            states = self._numbers(state, profile.state_names, inferred, notes)
            actions = self._numbers(action, profile.action_names, inferred, notes)
        self._check_absolute(action, inferred, notes)

        tools = in_space and profile.space == "tool"
        signals = {"state": profile.state, "action": profile.action, "posture": profile.posture}
        names = {part: joint_names(own) for part, own in signals.items()}
        if tools:
            names = {"state": profile.tool_names, "action": profile.tool_names}
        units.check_rules("--scale", self._choices.scale, names)
        units.check_rules("--offset", self._choices.offset, names)

        def scaled(numbers: Numbers, part: str) -> Numbers:
            return self._scaled(numbers, part, names[part], signals[part] if scaled_by_profile and not tools else ())

        return Columns(
            cameras={name: self._camera(name) for name in profile.cameras},
            state=scaled(states, "state"),
            action=scaled(actions, "action"),
            in_space=in_space,
            joints=joints if tools else scaled(states, "state"),
            posture=scaled(posture, "posture") if posture and not tools else posture,
            takeover=self._optional("takeover", TAKEOVER_KEYS),
            outcome=self._optional("outcome", SUCCESS_KEYS),
            notes=tuple(notes),
        )

    def task_column(self) -> str | None:
        """Return the column with each row's instruction, or its index. GR00T's column is preferred to LeRobot's."""
        annotations = self._modality.annotation
        described = [annotations[name].original_key for name in _WORDS_ANNOTATIONS if name in annotations]
        usual = [*filter(None, described), *(f"annotation.{name}" for name in _WORDS_ANNOTATIONS)]
        if self._choices.features.get("task") == NONE:
            return None
        return self._optional("task", usual) or "task_index"

    def _check_fits(self, profile: Profile) -> None:
        fps = self._info.fps
        if abs(fps / profile.rate_hz - 1) > RATE_TOLERANCE:
            raise PaveError(f"it has {fps:g} frames a second, and the profile {profile.name} has {profile.rate_hz:g}")
        parts = ["state", "action", *_OPTIONAL_PARTS, *profile.cameras]
        unknown = sorted(self._choices.features.keys() - parts)
        if unknown:
            raise PaveError(f"--feature {unknown[0]}: no such part; {choices_hint(unknown[0], parts)}")

    def _check_absolute(self, action: str, inferred: bool, notes: list[str]) -> None:
        groups = [group for key in action.split(JOIN) for group in self._modality.groups_in(key).items()]
        relative = [name for name, group in groups if not group.absolute]
        if relative:
            words = f"{MODALITY} says that the actions of {', '.join(relative)} are changes, not targets"
            if not inferred and not self._choices.by_order:
                raise PaveError(f"{words}; if the profile's are too, give --by-order")
            notes.append(words)

    def _key(self, part: str, usual: Sequence[str]) -> str:
        keys = [self._choices.features[part]] if part in self._choices.features else usual
        for key in keys:
            if all(each in self._info.features for each in key.split(JOIN)):
                return key
        hint = choices_hint(keys[0], self._info.features)
        raise PaveError(f"no feature {keys[0]}; give --feature {part}=KEY; {hint}")

    def _optional(self, part: str, usual: Sequence[str]) -> str | None:
        if part in self._choices.features:
            return None if self._choices.features[part] == NONE else self._key(part, ())
        return next((key for key in usual if key in self._info.features), None)

    def _camera(self, name: str) -> str:
        alias = self._modality.video.get(name)
        key = self._key(name, [IMAGES + name, name, *([alias.original_key] if alias and alias.original_key else [])])
        feature = self._info.features.get(key)
        if feature is None or not feature.holds_images:
            raise PaveError(f"the feature {key} holds no images")
        if feature.is_depth_map:
            raise PaveError(f"the feature {key} holds depth maps, and the camera {name} needs colour images")
        return key

    def _numbers_key(self, part: str) -> str:
        """Return the key of the state's or the action's feature. If several make it up, join their keys with `JOIN`."""
        whole = _USUAL_KEYS[part][0]
        groups = (self._modality.state if part == "state" else self._modality.action).values()
        grouped = dict.fromkeys(group.original_key or whole for group in groups)
        pieces = [key for key in self._info.features if key.startswith(f"{whole}.")]
        usual = [JOIN.join(grouped), *_USUAL_KEYS[part], JOIN.join(pieces)]
        return self._key(part, [key for key in usual if key])

    def _names(self, key: str) -> Names:
        return names_of(key, self._info, self._modality)

    def _named(self, keys: Sequence[str], wanted: Sequence[str]) -> Numbers | None:
        for key in keys:
            if all(each in self._info.features for each in key.split(JOIN)):
                names = self._names(key)
                indices = names.find(wanted)
                if indices is not None:
                    return Numbers(key, names.size, indices)
        return None

    def _numbers(self, key: str, wanted: Sequence[str], inferred: bool, notes: list[str]) -> Numbers:
        found = self._named((key,), wanted)
        if found:
            return found
        names = self._names(key)
        fits = names.size == len(wanted)
        if fits and (inferred or self._choices.by_order or not names.stated):
            if not inferred and not self._choices.by_order:
                notes.append(f"{key} does not name its numbers, so they were taken in the profile's order")
            return Numbers(key, names.size, list(range(names.size)))
        if not names.stated:
            raise PaveError(f"the feature {key} has {names.size} numbers, and the profile has {len(wanted)}")
        remedy = "; if only the names differ, give --by-order" if fits else ""
        known = names.unique or names.stated
        missing = [name for name in wanted if name not in known]
        if missing:
            raise PaveError(f"the feature {key} has no {missing[0]}; {choices_hint(missing[0], known)}{remedy}")
        raise PaveError(f"the feature {key} does not give each of its {names.size} numbers a name of its own{remedy}")

    def _scaled(self, numbers: Numbers, part: str, names: Sequence[str], signals: Sequence[Signal]) -> Numbers:
        """Attach scales and offsets, where the options override the profile's. Without any, return `numbers` as is."""
        stated = {
            name: (_for_joint(signal.scale, i, 1), _for_joint(signal.offset, i, 0))
            for signal in signals
            for i, name in enumerate(joint_names((signal,)))
        }
        scale = [units.value_for(self._choices.scale, part, name, stated.get(name, (1, 0))[0]) for name in names]
        offset = [units.value_for(self._choices.offset, part, name, stated.get(name, (1, 0))[1]) for name in names]
        if set(scale) == {1} and not any(offset):
            return numbers
        return numbers._replace(scale=tuple(scale), offset=tuple(offset))


def _for_joint(values: Sequence[float], joint: int, otherwise: float) -> float:
    """Return one joint's value from a signal's setting, which has no number, one for all joints, or one for each."""
    if not values:
        return otherwise
    return values[joint] if len(values) > 1 else values[0]


def placeholders(part: str, size: int) -> list[str]:
    """Return names for the numbers of a `state` or an `action` that has none."""
    return [f"{part}_{i + 1}" for i in range(size)]
