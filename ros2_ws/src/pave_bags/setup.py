"""The colcon build of pave_bags."""

from setuptools import find_packages, setup

setup(
    name="pave_bags",
    version="0.1.0",
    packages=find_packages(),
    package_data={"pave_bags": ["py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pave_bags"]),
        ("share/pave_bags", ["package.xml"]),
    ],
)
