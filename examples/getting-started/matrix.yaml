workload:
  kind: command
  run: ["{python}", serve.py, "{batch}"]
matrix:
  batch: [64, 2048]
emulate: 1xL4
