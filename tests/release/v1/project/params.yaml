workload:
  kind: command
  run: "{python} pretend.py {batch} {length}"
  env: {PYTHONPATH: lib}
params: {batch: 2, length: 10}
emulate: 1xL4
