"""The colcon build of pave_sim_ros."""

from setuptools import find_packages, setup

setup(
    name="pave_sim_ros",
    version="0.1.0",
    packages=find_packages(),
    package_data={"pave_sim_ros": ["py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pave_sim_ros"]),
        ("share/pave_sim_ros", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": ["twin = pave_sim_ros.twin_node:main"],
    },
)
