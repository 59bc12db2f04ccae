"""A run as one HTML file. Python lays out the page and its charts; the script only draws them."""

from harness.report.formats.html.page import render

__all__ = ["render"]
SUFFIXES = (".html", ".htm")
