"""`pave commission`: small motions under a held button, and what they show."""
