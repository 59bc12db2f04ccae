# `vram-harness list FILE` checks this matrix, and `vram-harness run FILE` runs it.
name: starter
emulate: 4xL4  # stands in where no NVIDIA driver is installed

workload:
  kind: reference  # a small engine that ships with the harness

# For stock vLLM, or for a script of your own, use one of these instead:
# workload: {kind: vllm, requires: [vllm==0.19.0]}
# workload: {kind: command, run: "{python} job.py --tp {tp}", launch: per_rank}

params:  # the same in every case
  model: llama-3.2-1b  # or a folder with a config.json, or a hub id; weights are random
  max_model_len: 4096
  gpu_memory_utilization: 0.8

matrix:  # crossed
  tp: [1]  # with more GPUs, add 2 and 4
  cuda_graph_sizes: [eager, "1,2,4,8,16,...,64"]

budgets:
  graph_bytes: {max: 1 GiB}
  min_headroom_bytes: {min: 256 MiB}

timeout: 10m  # for each case
