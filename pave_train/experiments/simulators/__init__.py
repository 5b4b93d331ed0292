"""`pave benchmark`: the paper's loop and its Tables 1 to 3, on LIBERO, LIBERO-Plus and RoboTwin 2.0."""
