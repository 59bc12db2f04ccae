"""Code that runs in the workload's interpreter, and so imports nothing of the harness."""
