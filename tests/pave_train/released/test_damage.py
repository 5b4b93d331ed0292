"""A flipped bit in any file that a round, a robot or an evaluation stores gives a repair or a named refusal.

The first release's bags and settings are only the input here. Today's code writes every file that is damaged.
"""

import random
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from pave_control.safety import safety_log
from pave_control.safety.commissioning import Commissioning
from pave_control.safety.latch import Latch
from pave_core.errors import PaveError
from pave_core.io.files import read_json, write_json
from pave_core.policy import Policy
from pave_ops.evaluation.attempts import Ledger
from pave_ops.evaluation.plan import read_plan
from pave_ops.promotion.history import Record
from pave_train import open_dataset
from pave_train.export.actor import export_round
from pave_train.features.cache import Want, fill
from pave_train.features.kinds import Tokens, Vision
from pave_train.features.reader import Features
from pave_train.features.store import item
from pave_train.labelling.label import label_round
from pave_train.labelling.store import read_label_rows
from pave_train.rounds import run_round
from pave_train.training.actor import train_actor
from pave_train.training.board import Board
from pave_train.training.checkpoint import load_actor


def flips(file, count):
    """Flip one seeded bit of a file at a time, and put the file back after each."""
    sound, rng = file.read_bytes(), random.Random(0)
    for place in rng.sample(range(len(sound)), count):
        damaged = bytearray(sound)
        damaged[place] ^= 1 << rng.randrange(8)
        file.write_bytes(damaged)
        yield place
        file.write_bytes(sound)


def refused_by_name_or_unchanged(file, read, count=60):
    expected, refusals = read(), []
    for place in flips(file, count):
        try:
            assert read() == expected, (file, place)
        except PaveError as error:
            refusals.append(str(error))
    assert len(refusals) > count * 0.8, file
    assert all(str(file.parent) in refusal for refusal in refusals), refusals


@pytest.fixture
def made(released):
    """The workspace with its rounds made again, and its preset."""
    workspace = released.workspace
    preset = workspace.preset(None)
    shutil.rmtree(workspace.path / "rounds")
    shutil.rmtree(workspace.features)
    for number in (0, 1):
        run_round(workspace, number, preset)
    return workspace, preset


def test_a_rounds_files_are_refused_by_their_readers_and_made_again_by_their_stages(made):
    workspace, preset = made
    folder = workspace.round(1)
    stages = {
        folder.labels: (lambda: repr(read_label_rows(folder.labels)), lambda: label_round(workspace, 1, preset)),
        folder.actor: (lambda: load_actor(folder.actor).record.policy_id, lambda: train_actor(workspace, 1, preset)),
        folder.bundle: (lambda: Policy(folder.bundle, runtime="onnx").manifest, lambda: export_round(workspace, 1)),
    }
    for place, (read, make) in stages.items():
        expected = read()
        for file in sorted(place.iterdir()):
            refused_by_name_or_unchanged(file, read, 60 if file.suffix == ".json" else 5)
            if file.suffix not in (".onnx", ".npz"):
                next(flips(file, 1))
                make()
                assert read() == expected, file
    assert any(path.name.startswith("damaged-") for path in (folder.path / "replaced").iterdir())

    critic = min(folder.critics.iterdir())
    sound = critic.read_bytes()
    for place in flips(critic, 8):
        label_round(workspace, 1, preset)
        assert critic.read_bytes() == sound, place


def test_a_policys_id_covers_its_normalisation(made):
    record = load_actor(made[0].round(1).actor).record
    shifted = record.interface.action_normaliser.model_copy(update={"centre": (0.1, 0.2)})
    interface = record.interface.model_copy(update={"action_normaliser": shifted})
    assert record.model_copy(update={"interface": interface}).policy_id != record.policy_id


@pytest.mark.parametrize("resident_bytes", [0, 1 << 20], ids=["on the disk", "in memory"])
def test_damaged_features_are_encoded_again(released, tmp_path, monkeypatch, resident_bytes):
    monkeypatch.setattr("pave_train.features.store.RESIDENT_BYTES", resident_bytes)
    episodes = list(open_dataset(released.workspace.dataset))[:2]
    kind = Tokens(Vision(released.workspace.preset(None).encoder, ("head", "wrist"), "fp32"), 8)
    items = np.concatenate([item(number, np.arange(8), np.arange(8)) for number in range(2)])

    def features():
        return Features(kind, episodes, tmp_path / "cache")

    fill([Want(features(), items, np.ones(len(items)))], tmp_path / "cache", 1)
    expected = features()[items].tolist()
    pack = min((tmp_path / "cache").rglob("*.safetensors"))
    assert len(load_file(pack)["rows"]) == 8
    for place in flips(pack, 200):
        assert features()[items].tolist() == expected, place


def test_a_robots_and_an_evaluations_files_are_refused_by_name(released):
    state = released.state
    promoted = state.policies / "promoted.json"
    for model, file in ((Latch, state.latch), (Commissioning, state.commissioning), (Record, promoted)):
        write_json(file, read_json(model, file))
        refused_by_name_or_unchanged(file, lambda model=model, file=file: read_json(model, file))

    folder = released.evaluation
    write_json(folder / "plan.json", read_plan(folder))
    Ledger(folder).save(list(Ledger(folder).attempts.values()))
    for name in ("plan.json", "attempts.json"):
        refused_by_name_or_unchanged(folder / name, lambda: (Ledger(folder).plan, Ledger(folder).attempts))


def test_a_damaged_line_of_the_safety_log_is_named_and_never_misread(released):
    (entry,) = safety_log.read(released.state.log, [])
    released.state.log.unlink()
    safety_log.append(released.state.log, entry)
    for place in flips(released.state.log, 200):
        damage = []
        entries = list(safety_log.read(released.state.log, damage))
        assert entries == [entry] or (damage and not entries), place


def test_a_full_disk_under_tensorboard_is_a_named_error(tmp_path):
    board = Board(tmp_path, 1)
    (file,) = tmp_path.iterdir()
    file.unlink()
    file.symlink_to("/dev/full")
    with pytest.raises(PaveError, match=f"{tmp_path}: cannot be written to"):
        board.add({"loss": 1.0}, 1)
