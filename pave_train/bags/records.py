"""The records of a bag, for the formats that are read as if they were one."""

from pave_control.bags.records import MAX_MESSAGE_BYTES, Findings, Record, Topic

__all__ = ["MAX_MESSAGE_BYTES", "Findings", "Record", "Topic"]
