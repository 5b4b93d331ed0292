"""From a request, laid out as any of openpi's clients does it, to a chunk of actions."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from typing import Any

import cv2
import numpy as np

from pave_core.arrays import Floats
from pave_core.errors import PaveError, choices_hint
from pave_core.observation import Observation
from pave_core.policies.packing import Unreadable
from pave_core.sensing.camera_names import CAMERA_ALIASES
from pave_core.sensing.images import MAX_IMAGE_SIDE_PX, check_encoded
from pave_ops.serve.served import ServedPolicy

_MAX_DEPTH = 4
_MAX_PROMPT = 2000
_FALLBACK_KEYS = {"prompt": ("task",), "agentview": ("exterior_image_1_left",), "wrist": ("wrist_image_left",)}
"""Keys that are tried only if a request has no usual key for a part. The cameras' are those of DROID's client."""
_STATE_LAYOUTS = (("joint_position", "gripper_position"), ("joints", "gripper"), ("joint_position",))
"""How openpi's DROID and UR5 clients split the state."""


class Answerer:
    """Answers requests with one policy. Its methods must all run on the thread that loaded the policy."""

    def __init__(self, policy: ServedPolicy, keys: Mapping[str, str], prompt: str) -> None:
        """Check the options against the policy, or raise `PaveError`.

        `keys` maps a camera's name, `state` or `prompt` to the key under which requests carry it. `prompt` is the
        instruction for requests that have none.
        """
        self._policy = policy
        self._keys = keys
        self._prompt = prompt
        parts = [*policy.interface.cameras, "state", "prompt"]
        unknown = [part for part in keys if part not in parts]
        if unknown:
            raise PaveError(f"--key {unknown[0]}: the policy has no such input; {choices_hint(unknown[0], parts)}")
        if prompt:
            policy.prompt(prompt)

    def answer(self, request: Mapping[Any, Any], rng: np.random.Generator) -> dict[str, object]:
        """Run the policy on a request, and return its actions and timing. Raises `PaveError` for a bad request.

        `rng` draws the noise, unless the request has a `seed`.
        """
        start_s = time.monotonic()
        given = _flattened(request)
        interface = self._policy.interface
        prompt = self._instruction(given)
        state = self._state(given)
        images = {camera: _encoded(camera, self._part(given, camera)) for camera in interface.cameras}
        committed = given.get("committed")
        if committed is not None:
            committed = _numbers("committed", committed, len(interface.action_names), dimensions=2)
        seed = given.get("seed")
        if seed is not None:
            if not isinstance(seed, int) or seed < 0:
                raise PaveError("seed: must be a whole number from 0 up")
            rng = np.random.default_rng(seed)
        actions = self._policy.act(
            Observation(images=images, joints=state, posture=np.empty(0), state=state, used=()),
            prompt,
            rng,
            committed=committed,
        )
        if not np.isfinite(actions).all():
            raise PaveError("the policy gave an action that is not finite")
        return {"actions": actions, "policy_timing": {"infer_ms": 1e3 * (time.monotonic() - start_s)}}

    def _instruction(self, given: Mapping[str, Any]) -> str:
        if self._prompt and not self._candidates(given, "prompt"):
            return self._prompt
        prompt = self._part(given, "prompt")
        if isinstance(prompt, bytes):
            prompt = _text(prompt)
        if not isinstance(prompt, str) or len(prompt) > _MAX_PROMPT:
            raise PaveError(f"prompt: must be text, of at most {_MAX_PROMPT} characters")
        return prompt

    def _state(self, given: Mapping[str, Any]) -> Floats:
        size = len(self._policy.interface.state_names)
        keys = self._state_pieces(given)
        if not keys:
            return _numbers("state", self._part(given, "state"), size, dimensions=1)
        pieces = []
        for key in keys:
            piece = _readable(given, key)
            is_scalar = isinstance(piece, int | float) or (isinstance(piece, np.ndarray) and piece.ndim == 0)
            pieces.append(_numbers(key, [piece] if is_scalar else piece, None, dimensions=1))
        return _numbers(f"state ({' + '.join(keys)})", np.concatenate(pieces), size, dimensions=1)

    def _state_pieces(self, given: Mapping[str, Any]) -> list[str]:
        """Return the keys of a state that comes in pieces, in order. There are none if it is whole or missing."""
        if self._candidates(given, "state"):
            return []
        if "state" in self._keys:
            keys = self._keys["state"].split("+")
            return keys if all(key in given for key in keys) else []
        for layout in (self._policy.interface.state_names, *_STATE_LAYOUTS):
            found = [_ending_in(given, [name]) for name in layout]
            if all(len(keys) == 1 for keys in found):
                return [key for (key,) in found]
        return []

    def _candidates(self, given: Mapping[str, Any], part: str) -> list[str]:
        if part in self._keys:
            return [key for key in given if key == self._keys[part]]
        usual = _ending_in(given, [part, *CAMERA_ALIASES.get(part, ())])
        return usual or _ending_in(given, _FALLBACK_KEYS.get(part, ()))

    def _part(self, given: Mapping[str, Any], part: str) -> object:
        found = self._candidates(given, part)
        if len(found) == 1:
            return _readable(given, found[0])
        problem = f"both {found[0]} and {found[1]} could be the" if found else "the request has no"
        listed = [
            f"{key} ({value.cause})" if isinstance(value, Unreadable) else key
            for key, value in list(given.items())[:20]
        ]
        keys = ", ".join(listed)[:500] or "none"
        raise PaveError(f"{problem} {part}; its keys are {keys}; `pave serve --key {part}=KEY` names one")


def _ending_in(keys: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the keys that are one of `names`, or that end in one after a slash or a dot."""
    endings = tuple(separator + name for name in names for separator in "/.")
    return [key for key in keys if f"/{key}".endswith(endings)]


def _readable(given: Mapping[str, Any], key: str) -> object:
    value = given[key]
    if isinstance(value, Unreadable):
        raise PaveError(f"{key}: {value.cause}")
    return value


def _text(data: bytes) -> str | None:
    """Decode bytes as UTF-8, or return None if they are not valid."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def _flattened(request: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    if depth > _MAX_DEPTH:
        raise PaveError(f"the request is nested more than {_MAX_DEPTH} deep")
    flat: dict[str, Any] = {}
    for key, value in request.items():
        text = _text(key) if isinstance(key, bytes) else key
        if text is not None:
            name = prefix + text[:200]
            flat |= _flattened(value, f"{name}/", depth + 1) if isinstance(value, dict) else {name: value}
    return flat


def _numbers(part: str, value: object, size: int | None, dimensions: int) -> Floats:
    def plain(item: object, depth: int) -> bool:
        """Return whether an item holds only numbers and arrays, in lists that are at most `depth` deep.

        NumPy would pad every string in a list to the longest, so a small request could take gigabytes.
        """
        nested = isinstance(item, list) and depth > 0 and all(plain(each, depth - 1) for each in item)
        return nested or isinstance(item, int | float | np.ndarray)

    if not plain(value, dimensions):
        raise PaveError(f"{part}: must hold only numbers")
    try:
        numbers = np.asarray(value)
    except ValueError:
        raise PaveError(f"{part}: its rows differ in length") from None
    if numbers.dtype.kind not in "iuf" or numbers.ndim != dimensions or size not in (None, numbers.shape[-1]):
        wanted = f"{'rows of ' if dimensions > 1 else ''}{size or 'a row of'} numbers"
        raise PaveError(f"{part}: must be {wanted}, but is {numbers.dtype.name} of the shape {numbers.shape}")
    if not np.isfinite(numbers).all():
        raise PaveError(f"{part}: a value is not finite")
    return numbers.astype(np.float64)


def _encoded(camera: str, image: object) -> bytes:
    """Return a request's image as encoded bytes. Arrays are encoded losslessly, to take a recorded image's path."""
    if isinstance(image, bytes):
        check_encoded(camera, image)
        return image
    if not isinstance(image, np.ndarray) or image.ndim != 3 or 3 not in image.shape[::2] or not image.size:
        shape = getattr(image, "shape", type(image).__name__)
        raise PaveError(f"{camera}: must be RGB [height, width, 3] or [3, height, width], JPEG or PNG; it is {shape}")
    if max(image.shape) > MAX_IMAGE_SIDE_PX:
        raise PaveError(f"{camera}: the image is past the limit of {MAX_IMAGE_SIDE_PX} a side")
    rgb = image if image.shape[2] == 3 else image.transpose(1, 2, 0)
    if rgb.dtype.kind == "f" and ((rgb >= 0) & (rgb <= 1)).all():
        rgb = np.round(rgb * 255).astype(np.uint8)
    if rgb.dtype != np.uint8:
        raise PaveError(f"{camera}: must be uint8, or floats from 0 to 1")
    return cv2.imencode(".bmp", np.ascontiguousarray(rgb[..., ::-1]))[1].tobytes()
