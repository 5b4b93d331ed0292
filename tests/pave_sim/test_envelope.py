"""The guard's shapes against MuJoCo's collisions."""

import numpy as np

from pave_control.safety.envelope import Envelope
from pave_core.profile import load_profile
from pave_sim.tasks.tabletop import scene as tabletop
from pave_sim.twin import Twin


def test_no_pose_that_the_guard_allows_touches_the_robot_or_sinks_into_the_table():
    profile, rng = load_profile("s1"), np.random.default_rng(0)
    twin, envelope, layout = Twin(profile), Envelope(profile), tabletop.draw_layout(0)
    blocks = {twin.model.geom(name).id for name in tabletop.BLOCKS}
    # The vendor's shapes of one arm overlap at an elbow angle that the vendor's range allows.
    elbows = [{twin.model.body(f"{side}_a{i}").geomadr[0] for i in (3, 5)} for side in ("left", "right")]
    shapes = np.isin(envelope.bounds, ["clearance", "table"])
    ready, verdicts = np.array(profile.task("tabletop").ready), []
    for _ in range(6000):
        joints = (ready + rng.normal(0, 0.5, 16)).clip(envelope.low, envelope.high)
        joints[[7, 15]] = rng.uniform(0, 100, 2)
        twin.reset(layout, joints)
        pairs = [set(contact.geom) for contact in twin.data.contact if contact.dist < -1e-3 and contact.pos[2] > 0.5]
        touching = any(not pair & blocks and pair not in elbows for pair in pairs)
        verdicts.append((touching, envelope.excess(joints, twin.posture())[shapes].max() <= 0))
    assert (True, True) not in verdicts
    assert verdicts.count((True, False)) > 300
    assert verdicts.count((False, True)) > 300
