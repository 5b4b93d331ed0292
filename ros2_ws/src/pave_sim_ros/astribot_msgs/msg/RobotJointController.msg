std_msgs/Header header
int8 mode
string[] name
float64[] command
