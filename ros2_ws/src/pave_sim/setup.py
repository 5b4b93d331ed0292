"""The colcon build of pave_sim."""

from setuptools import find_packages, setup

setup(
    name="pave_sim",
    version="0.1.0",
    packages=find_packages(),
    package_data={"pave_sim": ["py.typed", "definitions/*/*.msg"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pave_sim"]),
        ("share/pave_sim", ["package.xml"]),
    ],
    entry_points={"pave.twin": ["profile = pave_sim.task:profile_for"]},
)
