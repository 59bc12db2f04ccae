"""Searches: for a boundary, and bisects over parameters, commits and releases."""
