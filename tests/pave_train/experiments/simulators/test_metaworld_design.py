"""What can be checked of the runs on Meta-World without its simulator."""

from pathlib import Path

import pytest

from pave_core.errors import PaveError
from pave_core.seeds import LAST_ROUND, Split, training_seeds, trial_seeds
from pave_train.experiments.simulators.design import MetaWorld, PaperTable, load_benchmark
from pave_train.experiments.simulators.manifest import ATTEMPTS
from pave_train.experiments.simulators.metaworld.demonstrations import demonstration_seeds
from pave_train.experiments.study.design import jobs_of

FILES = Path(__file__).parents[4] / "benchmarks"


def test_the_file_trains_one_base_for_each_task_and_seed():
    design = load_benchmark(FILES / "metaworld.yaml")
    assert isinstance(design, MetaWorld)
    assert design.rounds == 0
    assert len([job for job in jobs_of(design) if job.seed is not None]) == 15
    assert design.profile().state_names == ("x", "y", "z", "opening")
    assert isinstance(load_benchmark(FILES / "table1.yaml"), PaperTable)


def test_the_rounds_file_changes_its_pool_with_the_operator_but_not_with_its_controls():
    path = FILES / "metaworld-rounds.yaml"
    key = load_benchmark(path).pool_key()
    assert load_benchmark(path, {"more_demonstrations": []}).pool_key() == key
    assert load_benchmark(path, {"more_demonstrations": [], "takeovers": False}).pool_key() != key


def test_one_job_on_validation_starts_shares_the_pool_of_the_whole_run():
    whole = load_benchmark(FILES / "metaworld.yaml")
    part = load_benchmark(FILES / "metaworld.yaml", {"tasks": ["reach"], "seeds": [7], "layouts": "validation"})
    assert [job.name for job in jobs_of(part)] == ["reach/demonstrations", "reach/seed-7/PAVE"]
    assert part.pool_key() == whole.pool_key()
    assert part.name != whole.name


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"tasks": ["hamer"]}, "no task 'hamer'.*hammer"),
        ({"tasks": ["hammer", "hammer"]}, "named twice"),
        ({"simulators": {}}, "Meta-World needs metaworld"),
        ({"format_version": 2}, "upgrade PAVE"),
        ({"rounds": 1}, "a round needs at least one"),
        ({"methods": {"other": {"changes": ["conditioned=false"]}}}, "without rounds"),
        ({"more_demonstrations": ["watching"]}, "needs rounds with takeovers"),
        ({"act": {"pave": {"python": "python", "minutes": 1}}}, "a name of its own"),
        ({"act": {"ACT": {"python": "python", "minutes": 1, "chunk_size": 5}}}, "at most chunk_size"),
    ],
)
def test_a_wrong_design_is_named(overrides, words):
    with pytest.raises(PaveError, match=f"metaworld.yaml: .*{words}"):
        load_benchmark(FILES / "metaworld.yaml", overrides)


def test_no_demonstration_shares_a_start_with_a_rollout_or_a_trial():
    seeds = demonstration_seeds(10_000)
    assert seeds.step == ATTEMPTS
    later = [training_seeds(number, True, 1) for number in (1, LAST_ROUND)] + [trial_seeds(split, 1) for split in Split]
    assert all(seeds[-1] + ATTEMPTS <= each[0] for each in later)
