"""PAVE's own messages as plain values, their ROS types, and the conversion between the two.

Nothing here needs ROS to be installed.
"""
