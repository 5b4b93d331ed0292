# An SO-101 follower under ros2_control, as so_arm101_description brings it up. Units are m and rad.
# To move the robot, extend this and set urdf.file; docs/tutorials/my-arm.md shows how.
name: so101
rate_hz: 30
cameras:
  scene: {topic: /scene/image_raw/compressed}
state:
  - topic: /joint_states
    names: [shoulder_pan_joint, shoulder_lift_joint, elbow_flex_joint, wrist_flex_joint, wrist_roll_joint,
            gripper_joint]
action:                       # read only from bags that PAVE did not record
  - topic: /joint_trajectory_controller/controller_state
    field: reference.positions
    names: &arm [shoulder_pan_joint, shoulder_lift_joint, elbow_flex_joint, wrist_flex_joint, wrist_roll_joint]
  # An action's goals are in no bag, so whatever sends them must also publish each here, as a std_msgs/Float64.
  - {topic: /gripper_goal, field: data, names: [gripper_joint], on_change: true}
grippers:                     # open, closed
  gripper_joint: [1, 0]
kinematics: urdf
urdf:
  frame: base_link
  arms:
    arm: {tool: gripper_frame_link, gripper: gripper_joint}
  home: &home [0, -0.4, 0.2, 1.2, 0, 0.5]    # the gripper points forward and down
state_range:                  # of the joints; with space: tool, give your own
  [[-2, 2], [-1.8, 1.8], [-1.7, 1.7], [-1.7, 1.7], [-2.9, 2.9], [-0.2, 1.8]]
tasks:
  tabletop: {step_limit: 600, ready: *home}
limits:                       # for an arm that is clamped to its table; measure your own before it moves
  workspace_min_m: [0.1, -0.25, 0]
  workspace_max_m: [0.42, 0.25, 0.35]
  table: {height_m: -0.002, x_m: [-0.6, 0.6], y_m: [-0.6, 0.6]}
  clearance_m: 0.002
  tool_speed_m_s: 0.3
  tool_turn_rad_s: 2
  gripper_speed_per_s: 3
  joint_speed_rad_s: 2
  joint_acceleration_rad_s2: 20
  tracking_error_rad: 0.4
driver:
  kind: joint_trajectory
  rate_hz: 50                 # the controller manager's own
  commands:
    - {topic: /joint_trajectory_controller/joint_trajectory, names: *arm}
  gripper_actions:
    - {action: /gripper_controller/gripper_cmd, joint: gripper_joint}
