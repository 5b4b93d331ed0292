import pytest

from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.profile import load_profile
from pave_core.seeds import Split, trial_seeds
from pave_ops.evaluation.planning import Group, check_startable, entrants_of, read_groups, robot_configurations
from pave_train.experiments.twin.planned import twin_configurations

PROFILE = load_profile("s1_demo")


@pytest.mark.parametrize("task", ["tabletop", "pouring"])
def test_the_twin_has_five_full_groups_of_layouts_that_are_kept_for_trials(task):
    scenes = twin_configurations(Split.EVALUATION, 20, task)
    assert {scene.task for scene in scenes} == {task}
    assert sorted(sum(scene.group == name for scene in scenes) for name in {s.group for s in scenes}) == [20] * 5
    assert len({scene.twin_seed for scene in scenes} & {*trial_seeds(Split.EVALUATION, 1000)}) == 100


def test_bundles_get_their_method_and_seed_and_unfit_ones_are_refused(demo):
    base, last = (demo.round(number).bundle for number in (0, 1))
    entrants = entrants_of([str(base), f"PAVE:7={last}"], PROFILE, Platform.TWIN)
    assert [(e.method, e.training_seed) for e in entrants] == [(demo.round(0).exported_policy(), "0"), ("PAVE", "7")]
    with pytest.raises(PaveError, match="named twice with the training seed 0"):
        entrants_of([f"a={base}", f"A={last}"], PROFILE, Platform.TWIN)
    with pytest.raises(PaveError, match="trained only on the twin"):
        entrants_of([str(base)], PROFILE, Platform.HARDWARE)


def test_an_instruction_that_a_bundle_would_refuse_is_refused_in_the_plan(demo):
    (entrant,) = entrants_of([str(demo.round(0).bundle)], PROFILE, Platform.TWIN)
    scenes = robot_configurations([Group("a", "tabletop", "put the blue blok down")], 1)
    with pytest.raises(PaveError, match=r"bundle: .*blok"):
        check_startable(entrant, scenes, PROFILE)


def test_a_sheet_of_groups_reads_as_spreadsheets_save_it_and_names_each_fault(tmp_path):
    sheet = tmp_path / "groups.csv"
    sheet.write_text("Scenes;;\r\n Group ;Instruction;Task\r\nnear;tidy up;Tabletop\r\n;;\r\n", "utf-16")
    assert read_groups(sheet, PROFILE) == [("near", "tabletop", "tidy up", "")]
    sheet.write_text("group,instruction,task\na,x,\nA,x,\nb,,\nc,x,pouring\n")
    with pytest.raises(PaveError, match=r"(?s)line 3: .* repeated.*line 4: instruction.*line 5: task: 'pouring'"):
        read_groups(sheet, PROFILE)
