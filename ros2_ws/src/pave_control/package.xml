<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>pave_control</name>
  <version>0.1.0</version>
  <description>PAVE's control and recording logic, as plain classes on an injected clock.</description>
  <maintainer email="maintainers@pave.example.org">PAVE maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>pave_bags</exec_depend>
  <exec_depend>pave_core</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
