"""The kind `openpi`: a server that speaks openpi's websocket protocol, as openpi's own and `pave serve` do."""

from __future__ import annotations

import hashlib
import os
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

import cv2
import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from pave_core.arrays import Floats, Pixels
from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import validate
from pave_core.policies.connection import Connection, ConnectionLostError
from pave_core.policies.packing import Unreadable, pack, unpack
from pave_core.policies.policy_file import Claims, PolicyFile, Request
from pave_core.profile import Profile
from pave_core.sensing.images import MAX_IMAGE_SIDE_PX, decode_image


def _address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("ws", "wss") or not parts.hostname or parts.port == 0:
        raise ValueError("write it as ws://HOST:PORT")
    if parts.username is not None:
        raise ValueError("an address is written to logs and plans, so it may hold no user or password")
    return text


Key = Annotated[
    tuple[str, ...], Field(min_length=1), BeforeValidator(lambda key: [key] if isinstance(key, str) else key)
]
"""A key of the request, or the keys that lead into its nested dictionaries."""


class OpenpiFile(PolicyFile):
    """Where the server is, and how it wants a request laid out."""

    NOT_OF_IDENTITY: ClassVar[frozenset[str]] = PolicyFile.NOT_OF_IDENTITY | {"address", "api_key_variable"}

    address: Annotated[str, AfterValidator(_address)]
    api_key_variable: str = "PAVE_POLICY_KEY"
    camera_keys: dict[str, Key] = Field(default_factory=dict)
    """The request's key for each camera, by its name in the profile. If any is given, the others are not sent."""
    state_key: Key = ("observation/state",)
    state_pieces: dict[str, PositiveInt] = Field(default_factory=dict)
    """An alternative to `state_key` that splits the state: each key with how many numbers it gets, in order."""
    prompt_key: Key = ("prompt",)
    actions_key: str = "actions"
    image_size_px: Annotated[int, Field(gt=0, le=MAX_IMAGE_SIDE_PX)] | None = None
    channels_first: bool = False

    def start(self, profile: Profile) -> OpenpiBackend:
        """Connect to the server, or raise `PaveError`."""
        return OpenpiBackend(self, profile)


class OpenpiBackend:
    """The `Backend` of an openpi server. It reconnects only to a server that proves to be the same policy."""

    def __init__(self, settings: OpenpiFile, profile: Profile) -> None:
        self._settings = settings
        self._connection: Connection | None = None
        self._connection, self.claims, self._is_identified = self._connect()
        try:
            self._camera_keys = _camera_keys(settings, self.claims, profile)
        except PaveError:
            self.close()
            raise

    def infer(self, request: Request, timeout_s: float) -> object:
        """Send a request to the server, and return the actions in its answer, whose shape and values are unchecked."""
        message = pack(self._laid_out(request))
        connection = self._connected()
        try:
            answer = unpack(connection.ask(message, timeout_s), "the server's answer")
        except ConnectionLostError:
            self.close()
            raise
        stated = answer.get("policy_id", self.claims.policy_id)
        if self._is_identified and (not isinstance(stated, str) or stated != self.claims.policy_id):
            raise PaveError(f"the server has changed: it was {self.claims.policy_id}, and answers as {stated!s:.80}")
        key = self._settings.actions_key
        if key not in answer:
            raise PaveError(f"the server's answer has no {key}; its keys are {', '.join(map(str, answer)):.200}")
        actions = answer[key]
        if isinstance(actions, Unreadable):
            raise PaveError(f"the server's {key}: {actions.cause}")
        return actions

    def close(self) -> None:
        """Close the connection, if there is one."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _connect(self) -> tuple[Connection, Claims, bool]:
        """Return a new connection, what the server claims, and whether it stated a `policy_id`."""
        settings = self._settings
        variable = settings.api_key_variable
        connection = Connection(settings.address, os.environ.get(variable, ""), variable)
        try:
            metadata = unpack(connection.greeting, "the server's metadata")
            if "policy_id" in metadata:
                return connection, validate(Claims, metadata, "the server's metadata"), True
        except PaveError:
            connection.close()
            raise
        # openpi gives metadata no meaning, so that of a server which does not follow our convention is only hashed.
        name = settings.name or urlsplit(settings.address).netloc[:100]
        return connection, Claims(policy_id=f"{name}#{hashlib.sha256(connection.greeting).hexdigest()}"), False

    def _connected(self) -> Connection:
        if self._connection is not None and self._connection.silent_s > self._settings.patience_s:
            self.close()  # A computer that lost its power never ends its connections.
        if self._connection is None:
            if not self._is_identified:
                raise PaveError(
                    "the connection to the server was lost, and without a policy_id in its metadata nothing would show "
                    "that it is still the same policy; load it again"
                )
            connection, claims, _ = self._connect()
            if claims != self.claims:
                connection.close()
                raise PaveError(
                    f"the server has changed: it was {self.claims.policy_id}, and is now {claims.policy_id:.80}, "
                    "or states other metadata; load it again"
                )
            self._connection = connection
        return self._connection

    def _laid_out(self, request: Request) -> dict[str, Any]:
        settings = self._settings
        parts: list[tuple[tuple[str, ...], object]] = [(settings.prompt_key, request.instruction)]
        parts += [(key, self._image(request.images[camera])) for camera, key in self._camera_keys.items()]
        parts += self._state_parts(request.state)
        if len(request.committed):
            parts.append((("committed",), request.committed))
        if self.claims.takes_seed:
            parts.append((("seed",), request.seed))
        message: dict[str, Any] = {}
        for (*outer, last), value in parts:
            inner = message
            for key in outer:
                inner = inner.setdefault(key, {}) if isinstance(inner, dict) else inner
            if not isinstance(inner, dict) or last in inner:
                raise PaveError(f"two parts of the request have the key {' '.join([*outer, last])}")
            inner[last] = value
        return message

    def _state_parts(self, state: Floats) -> list[tuple[tuple[str, ...], object]]:
        pieces = self._settings.state_pieces
        if not pieces:
            return [(self._settings.state_key, state)]
        if sum(pieces.values()) != len(state):
            raise PaveError(f"state_pieces: add up to {sum(pieces.values())} numbers, but the state has {len(state)}")
        values = np.split(state, np.cumsum(list(pieces.values()))[:-1])
        return [((key,), piece) for key, piece in zip(pieces, values, strict=True)]

    def _image(self, encoded: bytes) -> Pixels:
        rgb = decode_image(encoded)
        if self._settings.image_size_px:
            rgb = _padded_square(rgb, self._settings.image_size_px)
        return rgb.transpose(2, 0, 1) if self._settings.channels_first else rgb


def _camera_keys(settings: OpenpiFile, claims: Claims, profile: Profile) -> dict[str, tuple[str, ...]]:
    keys = settings.camera_keys or {name: (f"observation/{name}",) for name in claims.cameras or profile.cameras}
    for name in keys:
        if name in profile.cameras:
            continue
        if settings.camera_keys:
            raise PaveError(f"camera_keys: {name} is no camera of the profile; {choices_hint(name, profile.cameras)}")
        raise PaveError(
            f"the policy needs the camera {name}, and the profile has {', '.join(profile.cameras)}; a policy file "
            f"pairs them, as in camera_keys: {{{next(iter(profile.cameras))}: observation/{name}}}"
        )
    return keys


def _padded_square(rgb: Pixels, side_px: int) -> Pixels:
    """Fit an image into the middle of a black square without stretching it, which is how openpi's models see one."""
    ratio = max(rgb.shape[:2]) / side_px
    height, width = (max(1, int(side / ratio)) for side in rgb.shape[:2])
    top = (side_px - height) // 2
    left = (side_px - width) // 2
    square = np.zeros((side_px, side_px, 3), np.uint8)
    square[top : top + height, left : left + width] = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    return square
