# A UR5e under ur_robot_driver, with a Robotiq 2F-85 under robotiq_description's controllers. Units are m and rad.
# To move the robot, extend this and set urdf.file; docs/tutorials/my-arm.md shows how.
name: ur5e
rate_hz: 30
cameras:
  scene: {topic: /scene/image_raw/compressed}
state:                        # the arm and the gripper may each publish their own part
  - topic: /joint_states
    names: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint,
            robotiq_85_left_knuckle_joint]
action:                       # read only from bags that PAVE did not record
  - topic: /scaled_joint_trajectory_controller/controller_state
    field: reference.positions
    names: &arm [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
  # An action's goals are in no bag, so whatever sends them must also publish each here, as a std_msgs/Float64.
  - {topic: /gripper_goal, field: data, names: [robotiq_85_left_knuckle_joint], on_change: true}
grippers:                     # open, closed
  robotiq_85_left_knuckle_joint: [0, 0.7929]
kinematics: urdf
urdf:
  frame: base_link
  arms:
    arm: {tool: tool0, tool_offset_m: [0, 0, 0.155], gripper: robotiq_85_left_knuckle_joint}
  home: &home [0, -1.571, 1.571, -1.571, -1.571, 0, 0]    # the gripper points down
  boxes:                      # the gripper and its coupling, however they are turned on the flange
    - {name: gripper, link: tool0, min_m: [-0.08, -0.08, 0], max_m: [0.08, 0.08, 0.18]}
state_range:                  # of the joints; with space: tool, give your own
  [[-3.2, 3.2], [-3.2, 0], [-3.2, 3.2], [-3.2, 3.2], [-3.2, 3.2], [-3.2, 3.2], [0, 0.8]]
tasks:
  tabletop: {step_limit: 600, ready: *home}
limits:                       # for an arm that stands on its table; measure your own before it moves
  workspace_min_m: [0.25, -0.4, 0.01]
  workspace_max_m: [0.75, 0.4, 0.5]
  table: {height_m: 0, x_m: [-1.2, 1.2], y_m: [-1.2, 1.2]}
  clearance_m: 0.01
  tool_speed_m_s: 0.25
  tool_turn_rad_s: 1
  gripper_speed_per_s: 1.5
  joint_speed_rad_s: 1
  joint_acceleration_rad_s2: 8
  tracking_error_rad: 0.15    # below the 0.2 at which the trajectory controller gives up by itself
driver:
  kind: joint_trajectory
  rate_hz: 100
  commands:
    - {topic: /scaled_joint_trajectory_controller/joint_trajectory, names: *arm}
  gripper_actions:
    - {action: /robotiq_gripper_controller/gripper_cmd, joint: robotiq_85_left_knuckle_joint}
  running_topic: /io_and_status_controller/robot_program_running    # false after an e-stop or a protective stop
  trusted_publishers: [/trajectory_until_node]    # the driver's own, which holds a client of the trajectory's action
