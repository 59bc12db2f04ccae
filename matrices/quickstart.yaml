# yaml-language-server: $schema=../harness/matrix/schema.json
#
# A mixture-of-experts model in three layouts, eager or with 67 CUDA graphs, and a request that
# runs a dense model out of memory after a clean start. Needs no download: weights are random.
name: quickstart
emulate: 4xL4
workload:
  kind: reference
params:
  model: powermoe-3b
  gpu_memory_utilization: 0.9
matrix:
  tp: [1, 2]
  cuda_graph_sizes: [eager, "1,2,4,8,16,...,512"]
exclude:
  - {tp: 2, cuda_graph_sizes: "1,2,4,8,16,...,512"}
include:
  - {dp: 2, tp: 2, expert_parallel: true, cuda_graph_sizes: "1,2,4,8,16,...,512"}
  - {model: llama-3.2-1b, cuda_graph_sizes: [1, 8, 64], prompt_len: 8000}
  - {model: llama-3.2-1b, cuda_graph_sizes: [1, 8, 64], prompt_len: 8000, prompt_logprobs: 1}
expect:
  # Profiling leaves prompt logprobs out, so the KV cache takes the room that they need.
  - {when: {prompt_logprobs: 1, gpu: L4}, status: oom}
budgets:
  graph_bytes: {max: 2 GiB}
  min_headroom_bytes: {min: 256 MiB}
timeout: 10m
