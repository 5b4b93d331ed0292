"""What other recorders' topics need before they give frames: held commands, plans, video, markers and checks.

These modules work on one topic's `Track` at a time, and know nothing of datasets.
"""
