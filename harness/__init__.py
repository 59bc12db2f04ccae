"""A multi-GPU memory test harness for LLM inference engines."""

from harness import moves  # noqa: F401

__version__ = "0.1.0"
