"""A robot's calibrated cameras as ROS messages, for rclpy's classes and rosbags' alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from pave_core.messages.wire import Classes, header
from pave_core.observation import Message
from pave_core.sensing.camera_calibration import Calibrated, optical_frame, plain_name

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TRANSFORM = "geometry_msgs/msg/TransformStamped"


def camera_messages(
    cameras: Mapping[str, Calibrated], now_ns: int, classes: Classes, numbers: Callable[[Sequence[float]], object]
) -> list[tuple[str, str, Message]]:
    """Return the topic, type and message of each camera's `CameraInfo`, and of its mounting if it has one.

    `numbers` makes the kind of array that the message classes take.
    """
    messages = []
    for name, (lens, mounting) in cameras.items():
        whole = classes("sensor_msgs/msg/RegionOfInterest")(x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
        info = classes(CAMERA_INFO)(
            header=header(now_ns, classes, optical_frame(name)),
            height=lens.image_height,
            width=lens.image_width,
            distortion_model=lens.distortion_model,
            d=numbers(lens.distortion_coefficients.data),
            k=numbers(lens.camera_matrix.data),
            r=numbers(lens.rectification_matrix.data),
            p=numbers(lens.projection_matrix.data),
            binning_x=0,
            binning_y=0,
            roi=whole,
        )
        messages.append((f"pave/cameras/{plain_name(name)}/camera_info", CAMERA_INFO, info))
        if mounting:
            shift = classes("geometry_msgs/msg/Vector3")(**dict(zip("xyz", mounting.translation_m, strict=True)))
            turn = classes("geometry_msgs/msg/Quaternion")(**dict(zip("xyzw", mounting.rotation_xyzw, strict=True)))
            pose = classes(TRANSFORM)(
                header=header(now_ns, classes, mounting.frame_id),
                child_frame_id=mounting.child_frame_id,
                transform=classes("geometry_msgs/msg/Transform")(translation=shift, rotation=turn),
            )
            # Not on /tf_static: the S1 publishes no tree for it to hang in.
            messages.append((f"pave/cameras/{plain_name(name)}/mounting", TRANSFORM, pose))
    return messages
