"""The reference engine: a small LLM inference engine that uses GPU memory the way vLLM does.

It is a workload like any other, and also runs where the harness is not installed. So it imports
torch, the standard library and its own modules (relatively), and nothing else.
"""
