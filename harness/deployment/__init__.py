"""Turns the command line of a server in production into a matrix. Each engine has one module."""
