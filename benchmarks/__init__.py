"""Our code timed beside plain baselines in one run. Only the ratios carry over to another machine."""
