"""Building, timing, tuning and bundling engines for targets."""
