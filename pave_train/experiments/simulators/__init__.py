"""`pave benchmark`: rounds on Meta-World, and the paper's Tables 1 to 3 on LIBERO, LIBERO-Plus and RoboTwin 2.0."""
