"""The frozen encoders' outputs, computed once and kept on disk. `docs/how-to/train.md` describes the cache."""
