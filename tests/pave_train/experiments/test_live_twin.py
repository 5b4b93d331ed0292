"""The twin without ROS answers through the same services as the nodes."""

import pytest

from pave_control.state_folder import StateFolder
from pave_core.errors import PaveError
from pave_core.profile import load_profile
from pave_train.experiments.twin.live import LiveTwin


def test_bad_requests_are_refused_in_the_words_of_the_nodes(tmp_path):
    twin = LiveTwin(load_profile("s1_demo"), tmp_path / "bags", StateFolder(tmp_path / "state"))
    try:
        twin.serve("arm", {})
        for service, fields, words in (
            ("reset", {"caused_by": "nobody"}, "caused_by is 'nobody', and must be policy or other"),
            ("start_episode", {"kind": "rolout"}, "no kind of episode 'rolout'; did you mean rollout"),
            ("end_episode", {"outcome": "fine"}, "no outcome 'fine'"),
            ("restore", {}, "there has been no episode"),
        ):
            with pytest.raises(PaveError, match=words):
                twin.serve(service, fields)
    finally:
        twin.close()
