"""PAVE's own protocol on Meta-World: the experts' demonstrations, the scripted operator, baselines and results."""
