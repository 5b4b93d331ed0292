float64 position     # of the gripper's joint
float64 max_effort
