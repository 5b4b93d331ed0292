"""The readers of one file of a bag, by storage format, and the decoding of its messages."""
