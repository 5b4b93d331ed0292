"""The colcon build of pave_ops."""

from setuptools import find_packages, setup

setup(
    name="pave_ops",
    version="0.1.0",
    packages=find_packages(),
    package_data={"pave_ops": ["py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pave_ops"]),
        ("share/pave_ops", ["package.xml"]),
    ],
    entry_points={
        "pave.commands": [
            "bag.recover = pave_ops.commands.recover:app",
            "bench.guard = pave_ops.commands.bench:app",
            "calibrate = pave_ops.commands.calibrate:app",
            "doctor = pave_ops.commands.doctor:app",
            "promote = pave_ops.commands.promote:app",
            "protocol.plan = pave_ops.commands.protocol_plan:app",
            "protocol.show = pave_ops.commands.protocol_show:app",
            "safety-log = pave_ops.commands.safety_log:app",
            "serve = pave_ops.commands.serve:app",
        ],
    },
)
