"""A flipped bit in any file of a dataset gives a repair or a named refusal, never a crash or another result."""

import json
import pickle
import random
import shutil
from pathlib import Path

import pytest

from pave_core.episode import EventKind, Source
from pave_core.errors import PaveError
from pave_core.io.sheets import Row
from pave_train import open_dataset
from pave_train.data import layout, mapping
from pave_train.data.convert.conversion import convert
from pave_train.data.curate.edit_requests import plan_edits
from pave_train.data.edit_log import add_edits

RELEASED = Path(__file__).parent / "released"
"""A dataset with edits as the release 060ad45 wrote it, from before seals, and the keys that it gave."""

pytestmark = pytest.mark.usefixtures("one_core")


@pytest.fixture
def dataset(take, tmp_path):
    recorded = take(id="x").run(2).event(EventKind.TAKEOVER).run(2, source=Source.CORRECTION)
    recorded.sense(head=b"text")
    recorded.step()
    convert([recorded.end()], None, tmp_path / "dataset").check()
    edit(tmp_path / "dataset", outcome="failure", mask="1")
    return tmp_path / "dataset"


def edit(dataset, **cells):
    add_edits(dataset, plan_edits(open_dataset(dataset), [Row("here", {"episode": "x", **cells})]))


def contents(path):
    """All that a reader can learn."""
    dataset = open_dataset(path)
    (episode,) = dataset
    stored = episode.unedited()
    arrays = {name: values.tobytes() for name, values in vars(stored._frames).items()}
    images = [stored.image_bytes(name, t) for name in dataset.profile.cameras for t in stored.valid.nonzero()[0]]
    return dataset.profile, episode.key, episode.edits, stored.header, arrays, images


def flipped(file, count):
    """Flip one bit of a file at a time: at seeded places, and in each of its last bytes."""
    sound = file.read_bytes()
    rng = random.Random(0)
    for place in [*rng.sample(range(len(sound)), count), *range(len(sound) - 10, len(sound))]:
        damaged = bytearray(sound)
        damaged[place] ^= 1 << rng.randrange(8)
        file.write_bytes(damaged)
        yield place
    file.write_bytes(sound)


def refusal_or(dataset):
    try:
        return contents(dataset)
    except PaveError as error:
        return str(error)


@pytest.mark.parametrize(
    "name",
    ["dataset/episodes/x.arrow", "dataset/dataset.json", "dataset/annotations/edits.json", "annotations/edits.json"],
)
def test_every_flipped_bit_is_refused_by_name(dataset, tmp_path, name):
    for place in flipped(tmp_path / name, 150):
        found = refusal_or(dataset)
        assert isinstance(found, str), place
        assert str(tmp_path / name) in found


@pytest.mark.parametrize("name", ["episodes/x.arrow", "dataset.json"])
def test_a_damaged_derived_file_is_made_again(dataset, tmp_path, name):
    expected = contents(dataset)
    for place in flipped(dataset / name, 10):
        convert([tmp_path / "bags"], None, dataset).check()
        assert contents(dataset) == expected, place


def test_a_lost_manifest_is_not_restored_from_another_robots_bag(dataset, take, profile):
    (dataset / "dataset.json").unlink()
    other = take(profile.model_copy(update={"rate_hz": 20})).run(3).end()
    with pytest.raises(PaveError, match=r"dataset\.json is damaged or missing"):
        convert([other], None, dataset).check()


def test_images_are_hashed_only_when_read_and_once_in_a_process(dataset, monkeypatch):
    hashed = []
    monkeypatch.setattr(layout, "check_content", lambda path, *_: hashed.append(path))
    monkeypatch.setattr(mapping, "_checked", set())
    assert open_dataset(dataset)[0].valid.any()
    assert hashed == []
    for _ in range(2):
        open_dataset(dataset)[0].image("head", 0)
    for_a_worker = pickle.dumps(open_dataset(dataset)[0])
    mapping._checked.clear()
    pickle.loads(for_a_worker).image("head", 0)
    assert hashed == [dataset / "episodes/x.arrow"]


def test_a_damaged_copy_of_the_log_overwrites_nothing_and_the_sound_one_restores_it(dataset, tmp_path):
    inside = dataset / "annotations/edits.json"
    beside = tmp_path / "annotations/edits.json"
    beside.write_text(beside.read_text().replace('"x"', '"y"'))
    before = inside.read_text(), beside.read_text()
    with pytest.raises(PaveError, match=f"{beside}: has changed .* {inside}, is readable and has 1 edits"):
        edit(dataset, exclude="yes")
    assert (inside.read_text(), beside.read_text()) == before
    beside.unlink()
    convert([tmp_path / "bags"], None, dataset)
    assert beside.read_text() == before[0]


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED / "dataset", tmp_path / "dataset")


def test_a_released_dataset_keeps_its_keys_and_can_be_edited(released):
    (episode,) = open_dataset(released)
    keys = {"id": episode.facts.id, "key": episode.key, "frames_key": episode.frames_key}
    assert keys == json.loads((RELEASED / "keys.json").read_text())
    edit(released, exclude="yes")
    assert len(open_dataset(released)[0].edits) == 2


def test_a_flipped_bit_in_a_released_episode_is_refused_or_changes_nothing(released):
    expected = contents(released)
    file = released / "episodes/x.arrow"
    for place in flipped(file, 300):
        found = refusal_or(released)
        assert found == expected or str(file) in found, place


def test_released_copies_of_the_log_that_disagree_are_both_named(released, tmp_path):
    beside = shutil.copytree(released / "annotations", tmp_path / "annotations") / "edits.json"
    beside.write_text(beside.read_text().replace('"x"', '"y"'))
    with pytest.raises(PaveError, match=f"{released}/annotations/edits.json and {beside} disagree about edit 1"):
        open_dataset(released)
