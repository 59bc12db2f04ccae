"""Holds results against expectations, budgets and baselines."""
