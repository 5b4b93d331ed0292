# A robot with one arm, one gripper and one camera, on standard messages. docs/reference/robot-profile.md describes every key.
name: generic_robot
rate_hz: 25
cameras:
  front: {topic: /camera/image_raw/compressed}
state:
  - {topic: /joint_states, names: &joints [shoulder, elbow, wrist, gripper]}
action:                       # read only from bags that PAVE did not record
  - {topic: /joint_commands, names: *joints}

# Converting bags needs no more. The rest lets PAVE move the robot.
grippers:
  gripper: [0.04, 0]          # open, closed
tasks:
  reach: {step_limit: 500, ready: [0, 0.5, 0, 0.04]}
limits:
  joint_range: {shoulder: [-2, 2], elbow: [0, 2.4], wrist: [-1.5, 1.5]}
  joint_speed_rad_s: 1
  joint_acceleration_rad_s2: 10
  gripper_speed_per_s: 0.1
  tracking_error_rad: 0.3
driver:
  kind: joint_state           # or position_controller, with the topic /NAME/commands of ros2_control
  rate_hz: 100
  commands:
    - {topic: /joint_commands, names: *joints}
