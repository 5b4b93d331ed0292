# A model behind openpi's serve_policy.py, for the S1. Its inputs are laid out as openpi's ALOHA configuration has them,
# with adapt_to_pi=False. docs/reference/policies.md describes each key.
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
scale: {"*_gripper": 100}   # only if its grippers run from 0 to 1; the profile's, and a mix's, run to 100
horizon: 25                 # of the 50 actions in an answer
