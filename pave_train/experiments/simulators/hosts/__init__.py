"""What runs inside a simulator's own Python. It may be 3.8 and lack PAVE, so imports here are relative or NumPy."""
