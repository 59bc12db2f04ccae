"""A multi-GPU memory test harness for LLM inference engines."""

__version__ = "0.1.0"
