"""The cluttered look."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pave_core.episode import Kind
from pave_core.profile import load_profile
from pave_core.sensing.images import decode_image
from pave_sim.engine import mujoco
from pave_sim.looks.look import Look
from pave_sim.looks.variation import Variation
from pave_sim.runner.episodes import Plan, Runner
from pave_sim.task import load_task
from pave_sim.twin import Twin

PROFILE = load_profile("s1_demo")


@pytest.fixture(scope="module")
def twin():
    return Twin(PROFILE, look=Look.CLUTTERED)


def lay(twin, seed, variation=Variation.NONE):
    twin.looks.vary(variation, seed)
    twin.reset(twin.task.draw_layout(seed))


def picture(twin):
    return decode_image(twin.jpeg("head")).astype(int)


def shown_clutter(model):
    in_clutter = [model.body(body).name.startswith("clutter_") for body in model.geom_bodyid]
    return np.flatnonzero(np.array(in_clutter) & (model.geom_group == 0))


@pytest.mark.parametrize("task", ["tabletop", "pouring"])
def test_clutter_changes_no_physics_and_neither_hands_nor_objects_pass_through_it(task):
    profile = load_task(task).in_profile(PROFILE)
    runner = Runner(profile, task=task, look=Look.CLUTTERED)
    model, data = runner.twin.model, runner.twin.data
    moving = np.flatnonzero((model.geom_contype > 0) & (model.geom_bodyid > 0))
    gaps_m = []

    def measure_gaps():
        for thing in shown_clutter(model):
            apart_m = np.linalg.norm(data.geom_xpos[moving] - data.geom_xpos[thing], axis=1)
            near = moving[apart_m < model.geom_rbound[moving] + model.geom_rbound[thing] + 0.05]
            gaps_m.extend(mujoco.mj_geomDistance(model, data, thing, other, 0.1, None) for other in near)

    plan = Plan(Kind.DEMONSTRATION, 3, disturbed=True)
    cluttered = runner.run(plan, on_tick=measure_gaps)
    plain = Runner(profile, task=task).run(plan)
    assert np.array_equal(cluttered.actions, plain.actions)
    assert cluttered.facts.id != plain.facts.id
    assert min(gaps_m) > 0


def test_every_layout_has_two_decoys_with_the_colours_of_two_of_its_objects(twin):
    model = twin.model
    owners = {tuple(model.geom_rgba[model.body(name).geomadr[0]]): name for name in twin.layout.blocks}
    owners |= {tuple(model.geom_rgba[model.body(name).geomadr[0]]): name for name in twin.layout.mats}
    decoys = [model.body(f"clutter_{name}").geomadr[0] for name in ("marker", "screwdriver")]
    copied = set()
    for seed in range(40):
        lay(twin, seed)
        assert set(decoys) < set(shown_clutter(model))
        names = {owners[tuple(model.geom_rgba[decoy])] for decoy in decoys}
        assert len(names) == 2
        copied |= names
    assert copied == set(owners.values())


def test_a_seed_gives_the_same_pictures_again_and_noise_changes_from_moment_to_moment(twin):
    lay(twin, 1)
    first = picture(twin)
    assert np.array_equal(picture(twin), first)
    twin.advance(10_000_000)
    assert 1 < np.abs(picture(twin) - first).mean() < 6
    lay(twin, 2, Variation.ALL)
    lay(twin, 1)
    assert np.array_equal(picture(twin), first)


def test_held_out_cameras_and_light_lie_beyond_all_that_training_varies(twin):
    nominal = Twin(PROFILE).model

    def deviations(variation):
        rows = []
        for seed in range(60):
            twin.looks.vary(variation, seed)
            model = twin.model
            before, after = (Rotation.from_quat(np.roll(each.cam_quat, -1, 1)) for each in (nominal, model))
            brightness = np.mean(model.light_diffuse / nominal.light_diffuse)
            slant = model.light_dir[0, :2] / model.light_dir[0, 2]
            shifts = (model.cam_pos - nominal.cam_pos).ravel()
            rows.append([*shifts, *(before.inv() * after).as_rotvec().ravel(), *slant, brightness - 1])
        return np.abs(rows)

    usual = deviations(Variation.NONE)
    held_out = deviations(Variation.ALL)
    assert (usual.std(axis=0) > 0).all()
    assert (held_out.min(axis=0) > usual.max(axis=0))[:-1].all()
    # The tints blur the line between the brightnesses that were drawn.
    assert np.quantile(held_out[:, -1], 0.1) > np.quantile(usual[:, -1], 0.9)


@pytest.mark.parametrize("variation", [Variation.CAMERA, Variation.LIGHT, Variation.BACKGROUND])
def test_a_variation_changes_the_picture_and_leaves_the_clutter_in_place(twin, variation):
    lay(twin, 5)
    usual = picture(twin)
    places_m = twin.data.mocap_pos.copy()
    lay(twin, 5, variation)
    assert np.abs(picture(twin) - usual).mean() > 1
    assert np.array_equal(twin.data.mocap_pos, places_m)


def test_a_users_task_gets_decoys_of_its_own_colour(monkeypatch):
    monkeypatch.setenv("PAVE_TASKS", str(Path(__file__).parents[2] / "examples/tasks"))
    model = Twin(load_task("lifting").in_profile(PROFILE), "lifting", look=Look.CLUTTERED).model
    block, marker = (model.geom_rgba[model.body(name).geomadr[0]] for name in ("block", "clutter_marker"))
    assert np.array_equal(marker, block)
