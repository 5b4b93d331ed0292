"""Work that needs a simulator: the twin, studies over training seeds, and other people's benchmarks.

It runs whole rounds, so nothing that a round needs may import it.
"""
