"""From sensors' messages to numbers and images: alignment in time, decoding, units and camera calibration.

`pave_core.observation` puts these steps together, for the live policy and for conversion alike.
"""
