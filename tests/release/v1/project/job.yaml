name: job
description: Two CUDA graphs, which grow with the batch.
x-sizes: &sizes [16, 256]
workload:
  kind: command
  run: ["{python}", job.py, "{batch}"]
  launch: once
  cwd: .
  env: {GROWTH_MIB: "{growth}"}
params: {growth: 0}
matrix:
  batch: *sizes
expect:
  - {when: {batch: 256}, status: oom, kind: device_oom}
budgets:
  graph_bytes: {max: 1 GiB}
  min_headroom_bytes: {min: 64 MiB}
tolerances:
  default: {absolute: 32 MiB}
  graph_bytes: {absolute: 16 MiB, relative: 5%}
boundaries:
  - {param: batch, between: [16, 256], step: 240, repeat: 1, when: {batch: 16}}
timeout: 5m
host_memory: 1 GiB
emulate: 2x./small.yaml
