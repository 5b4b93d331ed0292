cmake_minimum_required(VERSION 3.16)
project(pave_bringup NONE)

find_package(ament_cmake REQUIRED)

# Through the real path, so that this package may be linked into another workspace.
get_filename_component(package "${PROJECT_SOURCE_DIR}" REALPATH)
get_filename_component(repository "${package}/../../.." ABSOLUTE)

install(
  DIRECTORY "${repository}/launch" "${repository}/calibration" nodes
  DESTINATION share/${PROJECT_NAME}
  OPTIONAL
  PATTERN "*.pyc" EXCLUDE)

ament_package()
