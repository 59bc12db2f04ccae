# vllm-project/vllm#18854: 0.9.0 counts a neighbour's memory as its own, and 0.9.1 does not.
name: neighbour
emulate: 1xL4
workload: {kind: vllm, requires: ["vllm=={vllm}"]}
params:
  model: llama-3.2-1b
  cuda_graph_sizes: eager
  max_model_len: 8192
  gpu_memory_utilization: 0.45
  cotenant: 10 GiB
matrix:
  vllm: [0.9.0, 0.9.1]
expect:
  - {when: {vllm: 0.9.0, gpu: L4}, status: oom, kind: kv_cache_too_small}
