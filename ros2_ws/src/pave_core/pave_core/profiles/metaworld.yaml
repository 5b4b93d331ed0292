# Meta-World's arm. Its actions are the simulator's own commands, and no ROS driver takes them.
name: metaworld
rate_hz: 40                   # each action is held for two of the simulator's steps
cameras:
  corner: {topic: /metaworld/corner/compressed}
  wrist: {topic: /metaworld/wrist/compressed}
state:                        # the hand's position in m, and the gripper's opening from 0 to 1
  - {topic: /metaworld/state, names: [x, y, z, opening]}
action:                       # the hand's velocity and the gripper's closing effort, each from -1 to 1
  - {topic: /metaworld/action, names: [dx, dy, dz, grip]}
state_range:                  # what the critic's state bins span
  [[-0.525, 0.525], [0.348, 1.025], [-0.0525, 0.7], [0, 1]]
