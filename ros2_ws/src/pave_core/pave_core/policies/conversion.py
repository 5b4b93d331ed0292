"""Converting between the profile's order and units and those of a policy that was trained elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pave_core.arrays import Floats, Ints
from pave_core.errors import PaveError, choices_hint
from pave_core.policies.policy_file import Claims, PolicyFile
from pave_core.profile import Profile
from pave_core.sensing import units


@dataclass(frozen=True)
class Conversion:
    """The policy's number i, times `scale[i]`, plus `offset[i]`, is the profile's number `order[i]`."""

    order: Ints
    scale: Floats
    offset: Floats

    def to_policy(self, values: Floats) -> Floats:
        """Convert [..., the profile's size] to [..., the policy's size]."""
        return np.asarray((values[..., self.order] - self.offset) / self.scale)

    def to_profile(self, values: Floats) -> Floats:
        """Convert [..., the policy's size] to the profile's order and units. The policy must have all its numbers."""
        return np.asarray((values * self.scale + self.offset)[..., np.argsort(self.order)])


def conversions(settings: PolicyFile, claims: Claims, profile: Profile) -> tuple[Conversion, Conversion]:
    """Return the conversion of the state and that of the actions, or raise `PaveError` if the names do not fit."""
    names = {"state": profile.state_names, "action": profile.action_names}
    orders = {
        "state": _order("state", settings.state_names, claims.state_names, profile.state_names),
        "action": _order("action", settings.action_names, claims.action_names, profile.action_names),
    }
    missing = [name for i, name in enumerate(profile.action_names) if i not in orders["action"]]
    if missing:
        raise PaveError(f"the policy gives no action for {missing[0]}, which the profile {profile.name} commands")
    rules = {}
    for key, given in (("scale", settings.scale), ("offset", settings.offset)):
        rules[key] = units.parse_rules(key, [f"{pattern}={value}" for pattern, value in given.items()])
        units.check_rules(key, rules[key], names)

    def conversion(part: str) -> Conversion:
        taken = [names[part][i] for i in orders[part]]
        return Conversion(
            order=np.array(orders[part]),
            scale=np.array([units.value_for(rules["scale"], part, name, 1.0) for name in taken]),
            offset=np.array([units.value_for(rules["offset"], part, name, 0.0) for name in taken]),
        )

    return conversion("state"), conversion("action")


def _order(part: str, in_file: Sequence[str], claimed: Sequence[str], of_profile: Sequence[str]) -> list[int]:
    """Return the index in the profile of each of the policy's numbers. LeRobot's suffix `.pos` is ignored."""
    if in_file and claimed and len(in_file) != len(claimed):
        raise PaveError(f"{part}_names: has {len(in_file)} names, but the policy's {part} has {len(claimed)} numbers")
    places = {name.removesuffix(".pos"): i for i, name in enumerate(of_profile)}
    order: list[int] = []
    for name in in_file or claimed or of_profile:
        place = places.get(name.removesuffix(".pos"))
        if place is None and in_file:
            raise PaveError(f"{part}_names: {name} is not the profile's; {choices_hint(name, of_profile)}")
        if place is None:
            raise PaveError(
                f"the policy's {part} has {name}, and the profile's has {', '.join(of_profile)}; "
                f"if they mean the same, list the profile's in the policy's order under {part}_names in a policy file"
            )
        if place in order:
            raise PaveError(f"{part}_names: {name} is named twice")
        order.append(place)
    return order
