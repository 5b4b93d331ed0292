"""`pave bench control`: the real nodes beside a synthetic robot that has the S1's message load."""
