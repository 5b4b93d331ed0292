"""The colcon build of pave_console."""

from setuptools import find_packages, setup

setup(
    name="pave_console",
    version="0.1.0",
    packages=find_packages(),
    package_data={"pave_console": ["py.typed", "static/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pave_console"]),
        ("share/pave_console", ["package.xml"]),
    ],
)
