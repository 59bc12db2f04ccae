"""The stored types and the run folder."""
