# Where the operator's device is. Publish it steadily: during a takeover, stale input is a stop.

std_msgs/Header header   # stamp: when the device was read; zero means on arrival. frame_id: the robot's, unless joints

string device            # the one whose Button took over; empty after the service take_over

# joint: the profile's state joints.
# tool: for each arm, the left first: position (m), rotation vector (rad), gripper.
# rate: as tool, but the first six of each arm are shares of the speed limits, from -1 to 1.
# Empty: the profile's own space, joint or tool.
string form
float64[] target

string idle_arm          # left or right: that arm and its gripper keep their command. Empty: both follow
