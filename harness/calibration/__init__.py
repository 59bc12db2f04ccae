"""Measures a GPU, and writes the profile with which it can be emulated."""
