# The LIBERO benchmark's arm. Its actions are the simulator's own commands, and no ROS driver takes them.
name: libero
rate_hz: 20
cameras:
  agentview: {topic: /libero/agentview/compressed}
  wrist: {topic: /libero/wrist/compressed}
state:                        # the tool's position in m and rotation vector in rad, and the two fingers in m
  - {topic: /libero/state, names: [x, y, z, rx, ry, rz, left_finger, right_finger]}
action:                       # changes of the tool's pose, and the gripper
  - {topic: /libero/action, names: [dx, dy, dz, drx, dry, drz, gripper]}
state_range:                  # what the critic's state bins span
  [[-0.6, 0.4], [-0.5, 0.5], [0, 1.5], [0, 4], [-4, 4], [-2, 2], [-0.005, 0.045], [-0.045, 0.005]]
