"""The operator's web page and its server, for collecting a round or running blind trials.

Start at `console`. It sees a robot only through the protocol in `stack`, so it imports neither ROS nor the twin.
"""
