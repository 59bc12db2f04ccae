"""Environments for `requires`, and the package index that they come from."""
