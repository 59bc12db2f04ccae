"""Measures each test of a pytest suite that runs under the probe."""
