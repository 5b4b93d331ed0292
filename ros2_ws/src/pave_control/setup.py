"""The colcon build of pave_control."""

from setuptools import find_packages, setup

setup(
    name="pave_control",
    version="0.1.0",
    packages=find_packages(),
    package_data={"pave_control": ["py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pave_control"]),
        ("share/pave_control", ["package.xml"]),
    ],
)
