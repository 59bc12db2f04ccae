workload: {kind: command, run: "{python} noisy.py"}
emulate: 1xL4
