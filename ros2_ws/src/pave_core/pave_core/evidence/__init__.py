"""CSV files of evaluation trials, and the statistics that are computed from them."""
