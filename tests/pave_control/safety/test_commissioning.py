"""The commissioning record."""

from datetime import datetime, timezone

from pave_control.safety import commissioning
from pave_core.episode import Platform
from pave_core.io.files import write_json


def test_a_commissioning_record_must_be_whole_and_for_this_wiring(rig, tmp_path):
    path, profile = tmp_path / "commissioning.json", rig.profile
    assert "no commissioning record" in commissioning.objection(path, profile)
    for passed in (False, True):
        check = commissioning.Check(passed=passed, time=datetime.now(timezone.utc), operator="", measured={}, note="")
        checks = dict.fromkeys(commissioning.check_names(profile), check)
        write_json(
            path,
            commissioning.Commissioning(wiring=commissioning.wiring_key(profile, Platform.HARDWARE), checks=checks),
        )
        assert bool(commissioning.objection(path, profile.model_copy(update={"rate_hz": 30}))) != passed
    flipped = profile.model_copy(update={"grippers": dict.fromkeys(profile.grippers, (100, 0))})
    assert "another driver or other joints" in commissioning.objection(path, flipped)
    assert commissioning.wiring_key(profile, Platform.TWIN) != commissioning.wiring_key(profile, Platform.HARDWARE)
