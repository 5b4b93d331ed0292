"""The frozen encoders' outputs, computed once and kept on disk. `docs/training.md` describes the cache."""
