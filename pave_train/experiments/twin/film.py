"""A short film of a policy at work."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pave_core.io.files import atomic
from pave_core.policy import Policy
from pave_core.profile import Profile
from pave_core.sensing.images import decode_image
from pave_sim.runner.episodes import Plan, Runner
from pave_sim.twin import Twin
from pave_train.experiments.twin.look import look_of_bundle
from pave_train.experiments.twin.run import TWIN_RUNTIME

_VIEW_PX = (448, 324)
_CAMERA_PX = (192, 108)
_CAPTION_PX = 30
_FRAMES_PER_S = 10
_PAUSE_MS = 900


def make_film(path: Path, bundle: Path, profile: Profile, plans: Sequence[Plan]) -> None:
    """Write a GIF in real time: the robot, what its cameras see, the instruction, and each trial's outcome."""
    runner = Runner(profile, Policy(bundle, profile, TWIN_RUNTIME), look=look_of_bundle(bundle))
    every = max(1, round(profile.rate_hz / _FRAMES_PER_S))
    frames: list[Image.Image] = []
    durations_ms: list[int] = []
    views: list[Image.Image] = []
    for plan in plans:
        views.clear()
        facts = runner.run(plan, on_tick=lambda: views.append(_view(runner.twin, profile))).facts
        frames += [_captioned(view, facts.instruction) for view in views[::every]]
        frames.append(_captioned(views[-1], f"{facts.instruction}: {facts.outcome}"))
        durations_ms += [round(1000 * every / profile.rate_hz)] * len(views[::every]) + [_PAUSE_MS]
    # One palette without dithering leaves most pixels the same from frame to frame, which keeps the file small.
    sample = Image.fromarray(np.vstack([np.asarray(frame) for frame in frames[:: max(1, len(frames) // 8)]]))
    palette = sample.quantize(96, Image.Quantize.MAXCOVERAGE, kmeans=2)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    with atomic(path) as partial:
        first.save(partial, "GIF", save_all=True, append_images=rest, duration=durations_ms, loop=0)


def _view(twin: Twin, profile: Profile) -> Image.Image:
    robot = cv2.resize(twin.onlooker_view((2 * _VIEW_PX[0], 2 * _VIEW_PX[1])), _VIEW_PX, interpolation=cv2.INTER_AREA)
    view = Image.new("RGB", (_VIEW_PX[0] + _CAMERA_PX[0], _VIEW_PX[1] + _CAPTION_PX), "#1c1f24")
    view.paste(Image.fromarray(robot))
    for i, camera in enumerate(profile.cameras):
        corner = _VIEW_PX[0], i * _CAMERA_PX[1]
        view.paste(Image.fromarray(decode_image(twin.jpeg(camera))).resize(_CAMERA_PX), corner)
        ImageDraw.Draw(view).text((corner[0] + 4, corner[1] + 2), camera, "#1c1f24", ImageFont.load_default(12))
    return view


def _captioned(view: Image.Image, text: str) -> Image.Image:
    frame = view.copy()
    ImageDraw.Draw(frame).text((8, _VIEW_PX[1] + 6), text, "white", ImageFont.load_default(15))
    return frame
