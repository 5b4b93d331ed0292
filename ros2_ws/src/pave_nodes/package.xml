<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>pave_nodes</name>
  <version>0.1.0</version>
  <description>PAVE's ROS 2 nodes: policy, controller, driver, recorder, operator and console, and the commands that talk to them.</description>
  <maintainer email="maintainers@pave.example.org">PAVE maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>pave_bags</exec_depend>
  <exec_depend>pave_console</exec_depend>
  <exec_depend>pave_control</exec_depend>
  <exec_depend>pave_core</exec_depend>
  <exec_depend>pave_msgs</exec_depend>
  <exec_depend>pave_ops</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>

  <!-- A gripper's action needs control_msgs, which comes with the controller that serves it. It is loaded on arming. -->

  <!-- The S1's driver also loads astribot_msgs, which comes with the vendor's SDK and has no rosdep key. -->

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
