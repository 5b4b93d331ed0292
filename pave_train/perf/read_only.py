"""The baseline of `pave bench convert`: read and deserialise every message with `rosbags`, and do nothing with it."""

import sys
from pathlib import Path

from rosbags.highlevel import AnyReader

if __name__ == "__main__":
    for bag in sys.argv[1:]:
        with AnyReader([Path(bag)]) as reader:
            for connection, _, data in reader.messages():
                reader.deserialize(data, connection.msgtype)
