"""The scripted operator, through the real episode loop, bags and conversion. The simulator is a hand on a line."""

import uuid

import numpy as np
import pytest

from pave_core.episode import EpisodeFacts, Kind, Platform
from pave_core.profile import load_profile
from pave_train import open_dataset
from pave_train.data.convert.conversion import convert
from pave_train.experiments.simulators.design import OperatorTime
from pave_train.experiments.simulators.episodes import Entrant, Plan, open_runner
from pave_train.experiments.simulators.loop import play
from pave_train.experiments.simulators.manifest import Start, Task
from pave_train.experiments.simulators.metaworld.operator import Expert, ScriptedOperator
from pave_train.experiments.simulators.metaworld.operator_time import operator_seconds
from pave_train.experiments.simulators.tape import recording

PROFILE = load_profile("metaworld")
GOAL = 120
FORWARD = np.array([1.0, 0, 0, 0])
RETREAT = np.array([0, 0, 1.0, -1])


class Line:
    """Each action moves the hand by its dx. A gripper that was closed jams the expert until it has backed off."""

    def __init__(self, frames_to_unjam=8):
        self.frames_to_unjam = frames_to_unjam
        self.looks = 0

    def call(self, method, **arguments):
        return getattr(self, method)(**arguments)

    def reset(self, **_):
        self.x = 0
        self.jammed = 0
        return self.view()

    def step(self, action, look):
        self.x += action[0]
        if action[3] > 0:
            self.jammed = self.frames_to_unjam
        elif action[3] < 0:
            self.jammed = max(0, self.jammed - 1)
        return (self.view() if look else {}) | {"success": self.x >= GOAL}

    def advise(self):
        return {"expert": FORWARD, "retreat": RETREAT}

    def foresee(self, most_frames):
        return {"frames": None if self.jammed or GOAL - self.x > most_frames else int(GOAL - self.x)}

    def view(self):
        self.looks += 1
        image = np.zeros((16, 16, 3), np.uint8)
        return {"corner": image, "wrist": image, "state": np.array([self.x, 0, 0, 1.0])}


class Stumbling:
    """Goes forward in chunks of 8, but does `mistake` while the hand is at 16."""

    id = "stumbling"

    def __init__(self, mistake):
        self.mistake = mistake

    def act(self, observation, instruction, rng):
        return np.tile(self.mistake if observation.state[0] == 16 else FORWARD, (8, 1))

    def close(self):
        pass


def run(mistake, line, bag, start=0, watched=True, executed_actions=None):
    task = Task(suite="line", name="line", step_limit=250)
    plan = Plan(Kind.ROLLOUT, task, Start(number=start, instruction="go"), f"line-{start}", 1)
    entrant = Entrant("stumbling", lambda: Stumbling(np.array(mistake, float)), executed_actions)
    with open_runner(PROFILE, entrant) as runner:
        watch = (lambda simulator, rng: ScriptedOperator(PROFILE.rate_hz, simulator, rng)) if watched else None
        return runner.run(line, plan, bag, watch)


def recorded(tmp_path, mistake, line, starts=1):
    for start in range(starts):
        run(mistake, line, tmp_path / f"bags/{start}", start)
    convert([tmp_path / "bags"], None, tmp_path / "dataset").check()
    return open_dataset(tmp_path / "dataset")


def test_a_policy_that_gets_on_is_left_alone(tmp_path):
    (episode,) = recorded(tmp_path, FORWARD, Line())
    assert set(episode.source) == {"policy"}
    assert episode.facts.outcome == "success"


def test_a_stall_is_corrected_and_the_policy_plans_anew(tmp_path):
    dataset = recorded(tmp_path, [0, 0, 0, 0], Line())
    (episode,) = dataset
    takeover, resume = episode.events
    assert (takeover.kind, resume.kind) == ("takeover", "resume")
    assert 1.2 + 0.3 <= (takeover.frame - 16) / 40 <= 1.2 + 1.2
    assert np.flatnonzero(episode.correction_kept).tolist() == list(range(takeover.frame, resume.frame))
    assert episode.chunk_index[resume.frame] == 0
    assert episode.valid.all()
    assert episode.facts.outcome == "success"
    assert operator_seconds(dataset, range(1, 2), OperatorTime.CORRECTING) == (resume.frame - takeover.frame) / 40
    assert operator_seconds(dataset, range(1, 2), OperatorTime.WATCHING) == len(episode) / 40
    assert operator_seconds(dataset, range(2, 3), OperatorTime.WATCHING) == 0


def test_a_setback_is_taken_over_after_a_reaction_time_and_the_hand_backs_off_first(tmp_path):
    episodes = recorded(tmp_path, [0, 0, 0, 1], Line(), starts=3)
    noticed = 24  # The first glance after the gripper has closed.
    reactions_s = {(episode.events[0].frame - noticed) / 40 for episode in episodes}
    assert len(reactions_s) > 1
    assert all(0.3 <= reaction_s <= 1.2 for reaction_s in reactions_s)
    for episode in episodes:
        correction = episode.action[episode.correction_kept]
        assert (correction[:8] == RETREAT).all()
        assert (correction[8:] == FORWARD).all()
        assert episode.facts.outcome == "success"


def test_an_operator_who_finds_no_way_on_gives_up_and_rejects_the_correction(tmp_path):
    (episode,) = recorded(tmp_path, [0, 0, 0, 1], Line(frames_to_unjam=1000))
    assert episode.facts.outcome == "failure"
    assert episode.facts.reason == "the scripted operator gave up"
    assert (episode.source == "correction").sum() == 60
    assert not episode.correction_kept.any()


@pytest.mark.parametrize(("executed_actions", "chunks"), [(None, 15), (4, 30), (100, 15)])
def test_a_trial_renders_only_what_the_policy_sees(executed_actions, chunks):
    line = Line()
    assert run(FORWARD, line, None, watched=False, executed_actions=executed_actions).frames == GOAL
    assert line.looks == chunks + 1


@pytest.mark.parametrize(
    ("step_limit", "frames", "outcome"), [(250, GOAL + 10, "success"), (125, 125, "success"), (100, 100, "failure")]
)
def test_a_demonstration_follows_through_within_the_step_limit(tmp_path, step_limit, frames, outcome):
    line = Line()
    words = {"kind": Kind.DEMONSTRATION, "task": "line", "instruction": "go", "platform": Platform.TWIN}
    facts = EpisodeFacts(id=str(uuid.uuid4()), step_limit=step_limit, **words)
    with recording(PROFILE, facts, tmp_path / "bag") as tape:
        play(line, tape, line.reset(), Expert(line), follow_through_frames=10)
    convert([tmp_path / "bag"], None, tmp_path / "dataset").check()
    (episode,) = open_dataset(tmp_path / "dataset")
    assert episode.source.tolist() == ["demonstration"] * frames
    assert episode.facts.outcome == outcome
    assert not episode.events
