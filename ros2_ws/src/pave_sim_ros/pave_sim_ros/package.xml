<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>pave_sim_ros</name>
  <version>0.1.0</version>
  <description>The twin as a ROS 2 node that speaks the S1's topics and messages.</description>
  <maintainer email="maintainers@pave.example.org">PAVE maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>astribot_msgs</exec_depend>
  <exec_depend>pave_core</exec_depend>
  <exec_depend>pave_msgs</exec_depend>
  <exec_depend>pave_sim</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
