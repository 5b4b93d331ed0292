"""Where a robot's tools and links are: the `Kinematics` protocol, and its implementations `s1/` and `urdf/`.

Only `registry` and `naming` know the implementations by name. Only `urdf/` imports MuJoCo.
"""
