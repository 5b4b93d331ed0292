"""What other tools call the cameras of the built-in profiles."""

CAMERA_ALIASES = {
    "agentview": ("image", "agentview_image"),
    "wrist": ("wrist_image", "image2", "robot0_eye_in_hand_image"),
    "head": ("cam_high", "head_camera"),
    "left_wrist": ("cam_left_wrist", "left_camera"),
    "right_wrist": ("cam_right_wrist", "right_camera"),
}
"""Each camera's other names, in openpi's clients and LeRobot's datasets for LIBERO, ALOHA and RoboTwin."""
