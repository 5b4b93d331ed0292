<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>pave_core</name>
  <version>0.1.0</version>
  <description>What PAVE's robot and trainer must agree on: profiles, observations, bundles and runtimes.</description>
  <maintainer email="maintainers@pave.example.org">PAVE maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>python3</exec_depend>

  <!-- Python libraries come from requirements/robot.in: Ubuntu's are missing or too old. -->

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
