# A model behind openpi's serve_policy.py, fine-tuned on the S1 with the inputs of openpi's ALOHA configuration.
format_version: 1
address: ws://127.0.0.1:8000
name: pi05-tabletop-20k     # openpi's server does not say which checkpoint it runs, so give each its own name
rate_hz: 30
camera_keys:                # a list leads into nested dictionaries
  head: [images, cam_high]
  left_wrist: [images, cam_left_wrist]
  right_wrist: [images, cam_right_wrist]
channels_first: true
image_size_px: 224
state_key: state
scale: {"*_gripper": 100}   # its grippers run from 0 to 1, and the profile's from 0 to 100
horizon: 25                 # of the 50 actions in an answer
