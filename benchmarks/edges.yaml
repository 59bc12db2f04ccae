# Edges of stock vLLM, to count the launches that a search needs. Do not change the aim to suit these.
#
#   vram-harness boundary benchmarks/edges.yaml
name: edges
emulate: 2xL4
workload: {kind: vllm, requires: [vllm==0.19.0]}
params: {model: llama-3.2-1b, max_model_len: 8192, cuda_graph_sizes: eager}
include:
  # KV caches spread evenly from where all 67 sizes fit to where one does.
  - {engine_args.kv_cache_memory_bytes: 19140MiB, cuda_graph_sizes: &all "1,2,4,8,16,...,512"}
  - {engine_args.kv_cache_memory_bytes: 19185MiB, cuda_graph_sizes: *all}
  - {engine_args.kv_cache_memory_bytes: 19230MiB, cuda_graph_sizes: *all}
  - {engine_args.kv_cache_memory_bytes: 19275MiB, cuda_graph_sizes: *all}
  - {engine_args.kv_cache_memory_bytes: 19320MiB, cuda_graph_sizes: *all}
  - {model: qwen3-8b}
  - {model: llama-3.1-8b, max_model_len: 2048}
  - {model: powermoe-3b, max_model_len: 4096, gpu_memory_utilization: 0.6}
boundaries:
  - {param: max_cuda_graph_size, between: [1, 512], when: {model: llama-3.2-1b}}
  # Each of the others has 1,000 values.
  - {when: {model: qwen3-8b}, param: gpu_memory_utilization, between: [0.4505, 0.95], step: 0.0005}
  - {when: {model: qwen3-8b}, param: max_model_len, between: [40, 40000], step: 40}
  - {when: {model: qwen3-8b}, param: max_num_batched_tokens, between: [512, 64448], step: 64}
  - {when: {model: qwen3-8b}, param: cotenant, between: [4MiB, 4000MiB], step: 4MiB}
  - {when: {model: llama-3.1-8b}, param: max_num_seqs, between: [4, 4000], step: 4}
  - {when: {model: llama-3.1-8b}, param: max_num_batched_tokens, between: [1024, 128896], step: 128}
  - {when: {model: llama-3.1-8b}, param: engine_args.kv_cache_memory_bytes, between: [512MiB, 16496MiB], step: 16MiB}
  - {when: {model: powermoe-3b}, param: max_num_batched_tokens, between: [512, 256256], step: 256}
  - {when: {model: powermoe-3b}, param: engine_args.num_gpu_blocks_override, between: [320, 32288], step: 32}
