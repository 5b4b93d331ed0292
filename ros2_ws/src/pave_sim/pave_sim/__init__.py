"""The S1's twin in MuJoCo, its tasks, a scripted operator and a lock-step runner."""

from pathlib import Path

S1_DEFINITIONS = Path(__file__).parent / "definitions"
"""The folder of the S1's message definitions. Reading them needs no MuJoCo."""
