"""Work that needs the twin: collecting episodes, evaluating, and checking what was learnt."""
