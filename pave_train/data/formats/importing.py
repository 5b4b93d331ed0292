"""The work of `pave dataset import`: adding LeRobot datasets and Astribot's HDF5 files to a dataset."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from pave_core.errors import PaveError
from pave_core.io.files import key_of, validate, write_text
from pave_core.profile import Profile, load_profile
from pave_train.data.convert.bag_input import BagInput
from pave_train.data.convert.conversion import Report, add_inputs
from pave_train.data.convert.tags import Tags, missing_options
from pave_train.data.formats.astribot_hdf5 import Hdf5Bag
from pave_train.data.formats.hdf5 import find_hdf5
from pave_train.data.formats.lerobot.columns import Choices
from pave_train.data.formats.lerobot.inputs import lerobot_inputs
from pave_train.data.formats.lerobot.layout import INFO
from pave_train.data.layout import INFERRED_PROFILE, MANIFEST, Manifest, read_manifest
from pave_train.data.store import open_store


def import_episodes(
    paths: Sequence[Path],
    profile: Profile | None,
    out: Path,
    given: dict[str, object],
    choices: Choices,
    mix_platforms: bool = False,
) -> Report:
    """Add the episodes of `paths` to the dataset `out`. A bad input is reported, not raised: see `Report.check`.

    Args:
        paths: LeRobot datasets, HDF5 files, or folders that are searched for HDF5 files.
        profile: The robot; None for the one that a LeRobot dataset describes, and for the S1 with HDF5 files.
        out: A dataset, or a folder that is new or empty.
        given: The fields of `Tags` that the user set.
        choices: How to read a LeRobot dataset where its metadata does not say.
        mix_platforms: Let episodes of the twin and of hardware share the dataset.
    """
    report = Report()
    for path in paths:
        with report.noting(path):
            if (path / INFO).is_file():
                _import_lerobot(path, profile, out, given, choices, mix_platforms, report)
            elif files := find_hdf5(path):
                if choices.scale or choices.offset:
                    raise PaveError("--scale and --offset are for LeRobot; scale an HDF5 file's signals in the profile")
                missing = missing_options(given)
                if missing:
                    raise PaveError(f"an HDF5 file does not describe its episode, so give {missing}")
                robot = profile or load_profile("s1")
                tags = validate(Tags, given, "options")
                bags = [BagInput(Hdf5Bag(file, (file,)), robot, tags) for file in files]
                add_inputs(bags, robot, key_of(tags), out, mix_platforms, report)
            else:
                neither = f"neither a LeRobot dataset, which has {INFO}, nor HDF5; `pave convert` reads bags"
                raise PaveError(neither if path.exists() else "no such file or folder")
    if profile and profile.state_range and (report.added or report.replaced or report.known):
        with open_store(out, mix_platforms) as store:  # A new range alone converts nothing, so adopt it here.
            store.adopt(profile, replace_state_range=True)
    return report


def _import_lerobot(
    root: Path,
    profile: Profile | None,
    out: Path,
    given: dict[str, object],
    choices: Choices,
    mix_platforms: bool,
    report: Report,
) -> None:
    existing = None
    with suppress(PaveError):  # The dataset is new, or the import is to restore its manifest.
        existing = read_manifest(out).profile
    inputs = lerobot_inputs(root, profile, given, choices, report, existing)
    if not inputs:
        return
    add_inputs(inputs, inputs[0].profile, inputs[0].tags_key, out, mix_platforms, report)
    file = out / INFERRED_PROFILE
    if profile is None and (out / MANIFEST).is_file() and not file.exists():
        write_text(file, _profile_text(read_manifest(out)))
        report.notes.setdefault(str(root), []).append(f"its profile is in {file}, to change and give as --robot")


def _profile_text(manifest: Manifest) -> str:
    """Return the manifest's profile as YAML.

    The derived range is only a comment, since as a key it would no longer follow the episodes.
    """
    fields = manifest.profile.model_dump(mode="json", exclude_defaults=True)
    lines = [
        "# The profile that `pave dataset import` found. Before it drives a robot, give it real topics, and limits.",
        yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, allow_unicode=True).rstrip(),
    ]
    if manifest.derived_state_range:
        lines.append("# Unless it is stated here, the range follows the episodes. At the first import it was:")
        lines.append(f"# state_range: {json.dumps(manifest.derived_state_range)}")
    return "\n".join(lines) + "\n"
