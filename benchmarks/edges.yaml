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
  - {model: qwen2.5-7b}
  - {model: qwen3-8b, max_model_len: 3072, gpu_memory_utilization: 0.93}
  - {model: powermoe-3b, max_model_len: 2048, gpu_memory_utilization: 0.5}
boundaries:
  - {param: max_cuda_graph_size, between: [1, 512], when: {model: llama-3.2-1b}}
  # Each of the others has 1,000 values.
  - {when: {model: qwen2.5-7b}, param: gpu_memory_utilization, between: [0.4005, 0.9], step: 0.0005}
  - {when: {model: qwen2.5-7b}, param: max_num_batched_tokens, between: [512, 96416], step: 96}
  - {when: {model: qwen2.5-7b}, param: cotenant, between: [6MiB, 6000MiB], step: 6MiB}
  - {when: {model: qwen2.5-7b}, param: engine_args.num_gpu_blocks_override, between: [640, 16624], step: 16}
  - {when: {model: qwen3-8b}, param: max_model_len, between: [40, 40000], step: 40}
  - {when: {model: qwen3-8b}, param: max_num_seqs, between: [3, 3000], step: 3}
  - {when: {model: qwen3-8b}, param: max_num_batched_tokens, between: [1024, 128896], step: 128}
  - {when: {model: powermoe-3b}, param: max_num_batched_tokens, between: [512, 192320], step: 192}
  - {when: {model: powermoe-3b}, param: engine_args.kv_cache_memory_bytes, between: [480MiB, 24456MiB], step: 24MiB}
