"""Converting a camera's bytes and a robot's units to the inputs of a bundle's graph."""

from __future__ import annotations

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np

from pave_core.arrays import Floats, Ints, Pixels
from pave_core.bundle.manifest import Interface
from pave_core.bundle.prompt import Prompt
from pave_core.episode import Condition
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.sensing.images import preprocess_image
from pave_core.system.memory import keep_freed_images

_PARALLEL_BYTES = 40_000
"""Below this total size, images are decoded in one thread, which finishes before another would have woken."""


class GraphInputs(NamedTuple):
    """The graph's inputs, by their names in it. Each has a leading batch of one, and is float32 or int32."""

    images: Pixels
    """The RGB images [1, cameras, size, size, 3], from 0 to 255. They become float32 as they are copied in."""
    state: Floats
    """The normalised state [1, state size], bounded at ±5."""
    token_ids: Ints
    """The tokens of the prompt, the condition, the placeholders and the padding [1, prompt length]."""
    placeholder_index: Ints
    """The placeholders' positions in `token_ids` [1, placeholders]."""
    noise: Floats
    """The standard normal noise that the decoder starts from [1, horizon, action size]."""
    prefix: Floats
    """The normalised committed actions, padded to [1, horizon, action size]. Only the committed rows are read."""
    committed: Ints
    """The number of committed actions [1]."""
    guidance: Floats | None = None
    """The weights of positive, negative and null [1, 3], which add up to 1. Only a conditioned decoder has them."""

    def named(self) -> dict[str, np.ndarray]:
        """Return the inputs that this graph has."""
        return {name: array for name, array in self._asdict().items() if array is not None}

    def typed(self) -> dict[str, np.ndarray]:
        """Return the inputs by name, in the types that the graph takes: float32 or int32."""
        return self.named() | {"images": self.images.astype(np.float32)}


def graph_inputs(
    interface: Interface,
    images: Mapping[str, bytes],
    state: Floats,
    prompt: Prompt,
    noise: Floats,
    committed: Floats,
    condition: Condition = Condition.POSITIVE,
) -> GraphInputs:
    """Prepare the inputs of one call.

    `images` are JPEG or PNG bytes by camera, and `noise` is [horizon, action size]. The state and the committed actions
    [n, action size] are in the robot's units.
    """
    if len(committed) > interface.max_delay:
        raise PaveError(f"{len(committed)} actions are committed; the policy was trained for {interface.max_delay}")
    prefix = np.zeros(noise.shape, np.float32)
    prefix[: len(committed)] = interface.action_normaliser.normalise(committed)
    weights = interface.condition_weights(condition)
    return GraphInputs(
        images=decode_views(interface, images)[None],
        state=interface.state_normaliser.bounded(state)[0][None].astype(np.float32),
        token_ids=prompt.token_ids[None],
        placeholder_index=prompt.placeholder_index[None],
        noise=noise[None].astype(np.float32),
        prefix=prefix[None],
        committed=np.array([len(committed)], np.int32),
        guidance=None if weights is None else np.array([weights], np.float32),
    )


def decode_views(interface: Interface, images: Mapping[str, bytes]) -> Pixels:
    """Decode each camera's image by the routine that training uses, and return RGB [cameras, size, size, 3].

    Large images are decoded in parallel.
    """

    def decoded(camera: str) -> Pixels:
        try:
            return preprocess_image(images[camera], interface.image_size_px)
        except InvalidFrameError as error:
            raise InvalidFrameError(f"camera {camera}: {error}") from None

    large = sum(map(len, images.values())) >= _PARALLEL_BYTES
    each = _decoders(os.getpid(), len(interface.cameras)).map if large else map
    return np.stack(list(each(decoded, interface.cameras)))


@cache
def _decoders(pid: int, count: int) -> ThreadPoolExecutor:
    """Return the pool of decoding threads. It is cached by process id, since threads do not survive a fork."""
    keep_freed_images()
    return ThreadPoolExecutor(count, "decode")
