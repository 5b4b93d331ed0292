<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>pave_sim</name>
  <version>0.1.0</version>
  <description>The Astribot S1's twin in MuJoCo, its tasks and a scripted operator.</description>
  <maintainer email="maintainers@pave.example.org">PAVE maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>pave_bags</exec_depend>
  <exec_depend>pave_control</exec_depend>
  <exec_depend>pave_core</exec_depend>

  <!-- Python libraries come from requirements/twin.in: Ubuntu's are missing or too old. -->

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
