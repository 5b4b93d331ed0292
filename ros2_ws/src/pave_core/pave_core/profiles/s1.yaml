# The Astribot S1. Lengths in m, angles in rad, grippers from 0 (open) to 100 (closed).
name: s1
rate_hz: 30
kinematics: s1
space: tool                   # for each arm: tool position, rotation vector from the home orientation, gripper
cameras:
  head: {topic: /astribot_camera/head_rgbd/color_compress/compressed}
  left_wrist: {topic: /astribot_camera/left_wrist_rgbd/color_compress/compressed}
  right_wrist: {topic: /astribot_camera/right_wrist_rgbd/color_compress/compressed}
state:
  - topic: /astribot_arm_left/joint_space_states
    names: &arm_left
      [astribot_arm_left_joint_1, astribot_arm_left_joint_2, astribot_arm_left_joint_3, astribot_arm_left_joint_4,
       astribot_arm_left_joint_5, astribot_arm_left_joint_6, astribot_arm_left_joint_7]
  - topic: /astribot_gripper_left/joint_space_states
    names: &gripper_left
      [astribot_gripper_left_joint_1]
  - topic: /astribot_arm_right/joint_space_states
    names: &arm_right
      [astribot_arm_right_joint_1, astribot_arm_right_joint_2, astribot_arm_right_joint_3, astribot_arm_right_joint_4,
       astribot_arm_right_joint_5, astribot_arm_right_joint_6, astribot_arm_right_joint_7]
  - topic: /astribot_gripper_right/joint_space_states
    names: &gripper_right
      [astribot_gripper_right_joint_1]
action:                       # the targets that the robot accepted; read only from bags that have no steps
  - {topic: /astribot_arm_left/joint_space_command_recv, names: *arm_left}
  - {topic: /astribot_gripper_left/joint_space_command_recv, names: *gripper_left}
  - {topic: /astribot_arm_right/joint_space_command_recv, names: *arm_right}
  - {topic: /astribot_gripper_right/joint_space_command_recv, names: *gripper_right}
posture:                      # measured, never commanded
  - topic: /astribot_torso/joint_space_states
    names: [astribot_torso_joint_1, astribot_torso_joint_2, astribot_torso_joint_3, astribot_torso_joint_4]
  - topic: /astribot_head/joint_space_states
    names: [astribot_head_joint_1, astribot_head_joint_2]
chassis:
  topic: /astribot_chassis/joint_space_states
  names: [astribot_chassis_joint_1, astribot_chassis_joint_2, astribot_chassis_joint_3]
grippers:                     # open, closed
  astribot_gripper_left_joint_1: [0, 100]
  astribot_gripper_right_joint_1: [0, 100]
state_range:                  # what the critic's state bins span
  [[0.1, 0.8], [-0.3, 0.6], [0.7, 1.3], [-2, 2], [-2, 2], [-2, 2], [0, 100],
   [0.1, 0.8], [-0.6, 0.3], [0.7, 1.3], [-2, 2], [-2, 2], [-2, 2], [0, 100]]
tasks:
  tabletop:
    step_limit: 450
    posture:
      {astribot_torso_joint_1: 0.6, astribot_torso_joint_2: -1.2, astribot_torso_joint_3: 0.85,
       astribot_torso_joint_4: 0, astribot_head_joint_1: 0, astribot_head_joint_2: 0.98}
    ready: [-0.317, -1.134, -0.924, 1.852, -1.18, -0.514, -0.088, 0, 0.317, -1.134, 0.924, 1.852, 1.18, -0.514, 0.088, 0]
limits:                       # set for the twin's table; measure your own before a real robot moves
  workspace_min_m: [0.28, -0.42, 0.84]
  workspace_max_m: [0.6, 0.42, 1.1]
  table: {height_m: 0.78, x_m: [0.26, 0.86], y_m: [-0.6, 0.6]}
  clearance_m: 0.01
  tool_speed_m_s: 0.4
  tool_step_m: 0.04
  tool_turn_rad_s: 1.5
  gripper_speed_per_s: 300
  gripper_force_n: 20
  joint_speed_rad_s: 3
  joint_acceleration_rad_s2: 30
  tracking_error_rad: 0.3
  inference_timeout_ms: 1000
driver:
  kind: astribot_sdk          # the twin has no SDK, and gets s1_topics instead
  rate_hz: 100
  fault_topics:
    - {topic: /astribot_error_code/control_driver, max_age_ms: 800}    # the SDK's own limit
    - {topic: /astribot_error_code/device_driver}
