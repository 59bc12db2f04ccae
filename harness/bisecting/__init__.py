"""Binds `harness.search.steps` to a history of commits or releases."""
