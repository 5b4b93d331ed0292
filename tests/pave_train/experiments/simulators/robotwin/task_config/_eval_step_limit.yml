reach_spot: 30
