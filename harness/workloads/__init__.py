"""A case to the processes that run it."""
