"""Says what ran out of memory and what to try, from a launch or from a log alone."""
