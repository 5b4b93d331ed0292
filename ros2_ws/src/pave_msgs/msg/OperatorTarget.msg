# Where the operator's device is. Publish it steadily: during a takeover, stale input is a stop.

std_msgs/Header header   # stamp: when the device was read; zero means on arrival

float64[] target         # in the profile's action layout and units
