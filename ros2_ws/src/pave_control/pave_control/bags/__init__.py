"""Reading the files of any ROS bag, without ROS. Calibration and conversion share it, so it runs on the robot too."""
