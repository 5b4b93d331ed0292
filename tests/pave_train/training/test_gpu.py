"""`make test-gpu` runs these. They download nothing."""

import pytest
import torch

from pave_core.policy import Policy
from pave_train.perf.gpu_parts import trainer
from pave_train.perf.infer import bench_infer
from pave_train.perf.stand_ins import random_paper
from pave_train.perf.training_rig import TrainingRig, brief
from pave_train.presets import load_preset
from pave_train.rounds import run_round
from pave_train.training.samples.batches import totals_of
from pave_train.workspace.results import read_actor_record

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


def test_two_rounds_on_a_gpu_give_a_bundle_that_a_cpu_reproduces(workspace, preset):
    preset = preset.changed(["compute={precision: auto, save_minutes: 0}", "critic.temperature=true"])
    run_round(workspace, 0, preset)
    assert Policy(run_round(workspace, 1, preset), runtime="onnx").agreement.passed
    assert read_actor_record(workspace.round(1).actor).log.peak_gpu_gb > 0


def test_the_paper_preset_trains_in_the_passes_that_it_chooses(tmp_path):
    figures = trainer(random_paper(), tmp_path)
    assert figures.micro_batch >= 8
    assert 0 < figures.busy_share <= 1


def test_a_pass_never_waits_for_the_gpu(tmp_path):
    rig = TrainingRig(tmp_path, brief(random_paper(1 / 12), 4, 1))
    rig.fill_cache()
    batches, draw, actor = rig.batches(), rig.sampler.draw(0), rig.actor().cuda()
    try:
        for mode in ("default", "error"):
            torch.cuda.set_sync_debug_mode(mode)
            prepared = batches.prepare(draw, True)
            actor(batches.finish(prepared, totals_of(draw)))[0].total.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert prepared.targets.rows.is_pinned()


def test_the_inference_benchmark_adds_the_papers_table(tmp_path):
    result = bench_infer(tmp_path / "bundle", load_preset("tiny"), "s1_demo", ["torch"], 20, 2)
    assert all(row.gpu_gb > 0 for row in result.rows)
    assert "As in Table 5" in str(result)
