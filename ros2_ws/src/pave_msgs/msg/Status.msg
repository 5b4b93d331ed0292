# A node's heartbeat, five times a second.

std_msgs/Header header

string node        # controller, driver, policy or recorder
string fault       # why it cannot do its job, or for the controller why the robot is stopped; empty otherwise
string token       # controller and driver: the token of the present arming; empty while disarmed
string policy_id   # policy: the loaded bundle. recorder: the policy that it has heard, and so can record
