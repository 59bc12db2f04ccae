"""Turns the probe's events into each rank's figures."""
