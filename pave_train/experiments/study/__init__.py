"""`pave study`: comparisons over rounds, methods and training seeds, on the twin."""
