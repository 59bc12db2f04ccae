"""Events to results, failure diagnosis, verdicts and the run folder."""
