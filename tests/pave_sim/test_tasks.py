"""Beaker pouring, a user's task, and the held-out variations."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pave_core.episode import Kind
from pave_core.errors import PaveError
from pave_core.profile import load_profile
from pave_core.sensing.images import decode_image
from pave_sim.looks.variation import Variation
from pave_sim.model import TABLE_HEIGHT_M
from pave_sim.runner.episodes import Plan, Runner
from pave_sim.task import load_task


def runner_of(task):
    return Runner(load_task(task).in_profile(load_profile("s1_demo")), task=task)


@pytest.fixture(scope="module")
def pouring():
    return runner_of("pouring")


@pytest.mark.parametrize("name", ["tabletop", "pouring"])
def test_each_task_has_five_groups_and_none_is_rare(name):
    task = load_task(name)
    counts = Counter(task.draw_layout(seed).group for seed in range(1000))
    assert (set(counts), len(counts)) == (set(task.groups), 5)
    assert min(counts.values()) > 100


def test_the_scripted_operator_pours_with_either_arm_and_pouring_beside_the_beaker_spills(pouring):
    results = [pouring.run(Plan(Kind.DEMONSTRATION, seed)) for seed in (0, 1)]
    assert {result.group.split()[0] for result in results} == {"left", "right"}
    assert {(r.facts.outcome, r.measures["transferred"], r.measures["spilt"]) for r in results} == {("success", 10, 0)}
    beside = results[1].actions.copy()
    beside[:, 1] += np.interp(np.arange(len(beside)), [25, 35], [0, 0.12])
    spoilt = pouring.run(Plan(Kind.DEMONSTRATION, 1, script=tuple(map(tuple, beside.tolist()))))
    assert "beads were spilt" in spoilt.facts.reason


def test_pouring_needs_enough_beads_across_few_spilt_and_an_upright_beaker(pouring):
    twin, layout = pouring.twin, load_task("pouring").draw_layout(0)

    def scene(across, spilt):
        twin.reset(layout)
        for i in range(across + spilt):
            x, y = np.add(layout.target_m, 0.03 * np.array([np.cos(0.7 * i), np.sin(0.7 * i)]))
            twin.put(f"bead{i}", *((x, y) if i < across else (0.7, 0.02 * i)), TABLE_HEIGHT_M + 0.02)
        twin.advance(300_000_000)
        return twin.scene()

    assert [scene(*beads).succeeded() for beads in ((8, 1), (7, 0), (8, 2), (0, 0))] == [True, False, False, False]
    assert (scene(8, 1).hopeless(), scene(8, 2).hopeless()) == ("", "2 beads were spilt")
    assert not replace(scene(9, 0), tilts_deg=(11, 0)).succeeded()
    assert not replace(scene(9, 0), touching=(0, 1)).succeeded()


def test_a_variation_changes_the_pictures_and_not_the_physics_and_leaves_no_trace(pouring):
    def run(variation):
        result = pouring.run(Plan(Kind.DEMONSTRATION, 2, variation=variation))
        return result.actions, decode_image(pouring.twin.jpeg("head")).astype(int)

    actions, usual = run(Variation.NONE)
    for variation in (Variation.CAMERA, Variation.LIGHT, Variation.BACKGROUND):
        varied, picture = run(variation)
        assert (varied == actions).all()
        assert np.abs(picture - usual).mean() > 1
    assert (run(Variation.NONE)[1] == usual).all()


def test_a_user_adds_a_task_with_one_file(monkeypatch, tmp_path):
    with pytest.raises(PaveError, match=r"no task 'lifting'.*PAVE_TASKS"):
        load_task("lifting")
    monkeypatch.setenv("PAVE_TASKS", str(Path(__file__).parents[2] / "examples/tasks"))
    result = runner_of("lifting").run(Plan(Kind.DEMONSTRATION, 0))
    assert (result.facts.task, result.facts.outcome, result.measures["height_m"] > 0.1) == ("lifting", "success", True)
    monkeypatch.setenv("PAVE_TASKS", str(tmp_path))
    for name, text, words in (("a", "1 /", "cannot be loaded: SyntaxError"), ("b", "TASK = 1", "must define TASK")):
        (tmp_path / f"{name}.py").write_text(text)
        with pytest.raises(PaveError, match=rf"{name}\.py: {words}"):
            load_task(name)


def test_a_users_task_gets_the_control_experiments_that_its_file_defines(monkeypatch, tmp_path):
    lifting = (Path(__file__).parents[2] / "examples/tasks/lifting.py").read_text()
    controls = """
from dataclasses import replace
from pave_sim.task import Controls
TASK = replace(
    TASK,
    arrangement=lambda scene: {"block": "up" if scene.succeeded() else "down"},
    controls=Controls(
        opposite=lambda layout: replace(layout, instruction="leave the blue block"),
        rearranged=lambda layout: replace(layout, y_m=layout.y_m - 0.1),
        mistakes={},
    ),
)
"""
    (tmp_path / "lifting.py").write_text(lifting + controls)
    monkeypatch.setenv("PAVE_TASKS", str(tmp_path))
    runner = runner_of("lifting")
    swapped = runner.run(Plan(Kind.DEMONSTRATION, 0, swapped=True))
    assert swapped.facts.instruction == "leave the blue block"
    assert swapped.arrangement == {"block": "up"}
    shown_another = runner.run(Plan(Kind.DEMONSTRATION, 0, other_images=True))
    assert shown_another.facts.outcome == "success"
    assert runner.twin.layout == runner.twin.task.draw_layout(0)


@pytest.mark.parametrize("control", ["swapped", "other_images"])
def test_a_task_without_control_experiments_refuses_them_by_name(pouring, control):
    with pytest.raises(PaveError, match="the task pouring has no `controls`"):
        pouring.run(Plan(Kind.DEMONSTRATION, 0, **{control: True}))


@pytest.mark.parametrize("kind", ["missed grasp", "dropped block", "wrong mat"])
def test_a_planted_mistake_leaves_the_demonstration_alone_until_its_chunk_and_then_spoils_one_block(kind):
    runner = runner_of("tabletop")
    task = runner.twin.task
    layout = task.draw_layout(3)
    clean = runner.run(Plan(Kind.DEMONSTRATION, 3))
    start, actions = task.controls.mistakes[kind](layout, clean.actions, 0, 10)
    assert (actions[:start] == clean.actions[:start]).all()
    assert (actions[start : start + 10, :7] != clean.actions[start : start + 10, :7]).any()
    assert (actions[:, 7:] == clean.actions[:, 7:]).all()
    spoilt = runner.run(Plan(Kind.DEMONSTRATION, 3, script=tuple(map(tuple, actions.tolist()))))
    block = layout.named_block("left")
    assert clean.arrangement[block] == layout.goals[block]
    assert spoilt.arrangement.get(block) != layout.goals[block]
