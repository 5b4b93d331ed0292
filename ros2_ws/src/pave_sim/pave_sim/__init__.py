"""The S1's twin in MuJoCo, its tasks, a scripted operator and a lock-step runner."""
