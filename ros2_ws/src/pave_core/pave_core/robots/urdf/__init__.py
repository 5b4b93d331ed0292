"""Kinematics and clearances of any arm, from its URDF.

`settings` and `document` need only the standard library and numpy, so every profile loads without the rest. The others
import MuJoCo, for poses, Jacobians and distances, and trimesh, for meshes. Nothing is simulated or rendered.
"""
