std_msgs/Header header
int8 mode
string[] name
float64[] position
float64[] velocity
float64[] acceleration
float64[] torque
