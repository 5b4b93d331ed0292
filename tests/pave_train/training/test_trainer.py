import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pave_core.errors import PaveError
from pave_train.features.store import item, write_pack
from pave_train.labelling.label import label_round
from pave_train.training.actor import train_actor
from pave_train.training.trainer import Trainer, pass_count
from pave_train.workspace.results import read_actor_record

BIN = Path(sys.executable).parent
NO_DROPOUT = ["language.lora_dropout=0", "decoder.dropout=0", "decoder.state_dropout=0"]


def weights(workspace, number=0):
    return load_file(workspace.round(number).actor / "actor.safetensors")


def assert_close(first, second):
    # A key's bias changes no output, so its gradient is rounding error, which Adam scales up.
    first, second = ({name: w for name, w in each.items() if "key.bias" not in name} for each in (first, second))
    torch.testing.assert_close(first, second, atol=2e-4, rtol=0)


def interrupt_after(monkeypatch, count):
    real = Trainer.updates

    def updates(self, first=0):
        for done, losses in enumerate(real(self, first)):
            if done == count:
                raise KeyboardInterrupt
            yield losses

    monkeypatch.setattr(Trainer, "updates", updates)


def test_passes_of_any_size_add_up_to_the_global_batch(new_workspace, preset):
    """The passes have different numbers of masked chunks and pairs, so a mean of their means would differ."""
    whole, parts = new_workspace("whole"), new_workspace("parts")
    logs = [
        train_actor(workspace, 0, preset.changed([*NO_DROPOUT, f"compute.micro_batch={size}"])).log
        for workspace, size in ((whole, 8), (parts, 3))
    ]
    assert_close(weights(whole), weights(parts))
    assert logs[0].losses["total"] == pytest.approx(logs[1].losses["total"], abs=1e-5)


def test_every_process_gets_as_many_passes():
    assert [pass_count(128, 3, processes) for processes in (1, 2, 4, 8, 16, 5)] == [48] * 5 + [80]
    assert [pass_count(128, 15, 8), pass_count(64, 64, 1), pass_count(64, 64, 2), pass_count(3, 1, 2)] == [16, 1, 2, 3]


def test_two_processes_give_the_weights_of_one_and_share_the_encoding(new_workspace, preset, preset_file):
    one, two = new_workspace("one"), new_workspace("two")
    odd = "compute.micro_batch=3"
    alone = train_actor(one, 0, preset.changed([odd]))
    launch = [BIN / "torchrun", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    launch += ["--local-addr=127.0.0.1", "--no-python", BIN / "pave"]
    arguments = ["train", two.path, "--preset", preset_file, "--set", odd]
    done = subprocess.run([*launch, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [str(two.round(0).actor)]
    together = read_actor_record(two.round(0).actor)
    assert together.log.processes == 2
    assert len({path.stat().st_mode for path in two.round(0).actor.iterdir()}) == 1
    assert_close(weights(one), weights(two))
    assert together.log.validation_losses["total"] == pytest.approx(alone.log.validation_losses["total"], abs=1e-4)
    packs = [
        sorted(path.relative_to(each.path) for path in each.features.rglob("*.safetensors")) for each in (one, two)
    ]
    assert packs[0] == packs[1]
    own = int(done.stderr.split("Encoding frames: ")[1].split()[0]) + int(
        done.stderr.split("Encoding pairs: ")[1].split()[0]
    )
    assert own <= len(packs[0]) / 2 + 1


def test_a_killed_and_resumed_run_gives_the_weights_of_an_unbroken_one(new_workspace, preset, preset_file, capsys):
    unbroken, killed = new_workspace("unbroken"), new_workspace("killed")
    changes = ["base.steps=30", "base.optimiser=muon", "augmentation={}", "masks.anchors=random"]
    arguments = [word for change in [*changes, "compute.save_minutes=0"] for word in ("--set", change)]
    with subprocess.Popen([BIN / "pave", "train", killed.path, "--preset", preset_file, *arguments]) as process:
        while not list(killed.round(0).checkpoints.glob("[!.]*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not killed.round(0).actor.exists()
    resumed = train_actor(killed, 0, preset.changed(changes))
    assert "going on after update" in capsys.readouterr().err
    expected = train_actor(unbroken, 0, preset.changed(changes))
    assert resumed.sha256 == expected.sha256
    assert (resumed.log.losses, resumed.log.validation_losses) == (expected.log.losses, expected.log.validation_losses)
    assert not list(killed.round(0).checkpoints.iterdir())


def test_a_run_goes_on_with_more_steps_and_other_settings_leave_its_checkpoint(workspace, preset, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        interrupt_after(patch, 4)
        with pytest.raises(KeyboardInterrupt):
            train_actor(workspace, 0, preset.changed(["compute.save_minutes=0"]))
    train_actor(workspace, 0, preset.changed(["seed=1", "base.steps=1"]))
    (checkpoint,) = workspace.round(0).checkpoints.iterdir()
    whole = checkpoint.read_bytes()
    checkpoint.write_bytes(whole[:-9])
    with pytest.raises(PaveError, match=f"{checkpoint.name}: cannot be resumed from"):
        train_actor(workspace, 0, preset)
    checkpoint.write_bytes(whole)
    with pytest.raises(PaveError, match="has done 4 updates, more than the 2 asked for"):
        train_actor(workspace, 0, preset.changed(["base.steps=2"]))
    assert train_actor(workspace, 0, preset.changed(["base.steps=9"])).log.steps[-1] == 9
    assert "going on after update 4" in capsys.readouterr().err


def test_a_loss_that_is_not_finite_stops_the_run_and_names_the_episode(workspace, preset):
    record = train_actor(workspace, 0, preset := preset.changed(["cache.frame_bits=32"]))
    episode = next(e for e in workspace.training_episodes(0)[1] if e.facts.id == record.log.episodes[1])
    for pack in workspace.features.glob(f"*/{episode.frames_key}/*"):
        stored = safetensors.numpy.load_file(pack)
        write_pack(pack.parent, item(0, *stored["frames"].T), np.full_like(stored["rows"], 0xFF))
    with pytest.raises(PaveError, match=f"not finite at frame .* of episode {episode.facts.id}, in update"):
        train_actor(workspace, 0, preset.changed(["base.steps=20"]))
    assert read_actor_record(workspace.round(0).actor) == record


def test_held_out_episodes_are_validated_on_and_never_drawn_and_the_board_has_both(workspace, preset, monkeypatch):
    drawn, real = {True: set(), False: set()}, Trainer._checked

    def checked(self, report, draw, when):
        drawn[when == "validation"].update(self._sampler.pool.episodes[number].facts.id for number in draw.episode)
        return real(self, report, draw, when)

    monkeypatch.setattr(Trainer, "_checked", checked)
    log = train_actor(workspace, 0, preset).log
    assert drawn[False] == set(log.episodes)
    assert set() < drawn[True] <= set(log.validation_episodes) - drawn[False]
    (folder,) = workspace.round(0).tensorboard.iterdir()
    board = EventAccumulator(str(folder)).Reload()
    assert [event.step for event in board.Scalars("validation/flow")] == list(log.validation_steps) == [3, 6]
    assert board.Scalars("training/total")[-1].value == pytest.approx(sum(log.losses["total"]) / 6)


def test_a_run_ends_once_validation_stops_improving(workspace, preset):
    changes = ["base={steps: 200, validations: 200, patience: 1, learning_rate: 0.05}"]
    log = train_actor(workspace, 0, preset.changed(changes)).log
    assert log.steps[-1] < 200
    assert log.validation_losses["total"][-1] >= log.validation_losses["total"][-2]


def test_mixed_precision_follows_float32_and_keeps_its_weights_in_it(new_workspace, preset):
    logs = {}
    for precision in ("fp32", "bf16"):
        workspace = new_workspace(precision)
        logs[precision] = train_actor(workspace, 0, preset.changed([*NO_DROPOUT, f"compute.precision={precision}"])).log
    assert logs["bf16"].losses["total"] == pytest.approx(logs["fp32"].losses["total"], rel=0.05)
    assert logs["bf16"].losses["total"] != pytest.approx(logs["fp32"].losses["total"], rel=1e-5)
    assert {weight.dtype for weight in weights(workspace).values()} == {torch.float32}


def test_a_round_starts_from_the_base_or_the_previous_actor_and_never_moves_the_projector(workspace, preset):
    base = train_actor(workspace, 0, preset)
    unconditioned = preset.changed(["conditioned=false", "retrain.steps=1"])
    first = train_actor(workspace, 1, unconditioned)
    assert train_actor(workspace, 2, unconditioned).lineage.parent_actor == base.digest
    assert (
        train_actor(workspace, 2, unconditioned.changed(["start_from=previous"])).lineage.parent_actor == first.digest
    )
    assert (base.interface.prompt.conditioned, first.interface.prompt.conditioned) == (True, False)
    assert torch.equal(weights(workspace)["projector.mix.weight"], weights(workspace, 2)["projector.mix.weight"])
    longer = unconditioned.changed(["language.prompt_length=60", "decoder.dropout=0"])
    assert train_actor(workspace, 1, longer).interface.prompt.length == 60
    with pytest.raises(PaveError, match=r"masks.horizon must be as in"):
        train_actor(workspace, 1, unconditioned.changed(["masks.horizon=2"]))


def test_with_prediction_stopped_in_the_rounds_its_heads_stay_as_the_base_left_them(workspace, preset):
    preset = preset.changed(["data_use=no_prediction"])
    assert min(train_actor(workspace, 0, preset).log.losses["local"]) > 0
    label_round(workspace, 1, preset)
    log = train_actor(workspace, 1, preset).log
    assert log.losses["total"] == log.losses["flow"]
    assert torch.equal(weights(workspace)["local_head.0.weight"], weights(workspace, 1)["local_head.0.weight"])
