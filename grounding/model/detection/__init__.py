"""Labels: a score for each region and class, with no chain."""
