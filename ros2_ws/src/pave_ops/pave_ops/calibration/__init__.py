"""`pave calibrate`: what is measured of one robot. It only ever listens; people or other programs move the robot."""
