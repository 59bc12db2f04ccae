# What vLLM printed on real GPUs, in GiB, and the settings that reproduce each start.
#
# The H100 figures were measured by the llm-d-planner project (Apache-2.0):
#   https://github.com/llm-d-incubation/llm-d-planner/tree/d3121e059da88662db39a926a3ead964be97359b/accuracy/results
# The L4 figures are from a public start-up log, whose card is inferred from its repository:
#   https://github.com/abinavChandar/demo_env_l4/blob/a7412410f3430401527878bfb0e6e4a15a5e5fe1/vllm.log
#
# `fitted` names the figures that a profile's constants were fitted to.

H100:
  # With the defaults of `vllm serve` on this card, which differ from LLM()'s.
  params:
    vllm: 0.19.0
    gpu_memory_utilization: 0.95
    max_model_len: 8192
    max_num_seqs: 1024
    max_num_batched_tokens: 8192
    engine_args.enable_prefix_caching: false
  rows:
    - params: {model: llama-3.1-8b}
      real: {weights: 14.99, activation: 1.89, non_torch: 0.25, kv_cache: 58.11, graphs: 0.91}
      fitted: [graphs]
    - params: {model: qwen3-30b-a3b}
      real: {weights: 56.88, activation: 2.68, non_torch: 0.27, kv_cache: 15.41, graphs: 1.41}
      fitted: [graphs]
    - params: {model: qwen2.5-7b}
      real: {weights: 14.25, activation: 2.21, non_torch: 0.24, kv_cache: 58.53, graphs: 0.87}
    - params: {model: qwen3-8b}
      real: {weights: 15.27, activation: 2.21, non_torch: 0.25, kv_cache: 57.50, graphs: 0.96}
    - params: {model: llama-3.1-8b, dtype: float32}
      real: {weights: 29.98, activation: 2.21, non_torch: 0.25, kv_cache: 42.80, graphs: 0.79}
    - params: {model: models/deepseek-v2-lite}
      real: {weights: 29.43, activation: 1.93, non_torch: 0.26, kv_cache: 43.61, graphs: 1.57}
    - params: {model: llama-3.1-8b, tp: 2}
      real: {weights: 7.51, activation: 1.89, non_torch: 2.07, kv_cache: 63.76, graphs: 0.76}
    - params: {model: qwen2.5-7b, tp: 2}
      real: {weights: 7.12, activation: 2.21, non_torch: 2.06, kv_cache: 63.84, graphs: 0.71}
    - params: {model: models/mixtral-8x7b, tp: 2}
      real: {weights: 43.51, activation: 1.21, non_torch: 2.07, kv_cache: 28.44, graphs: 0.93}
    - params: {model: models/qwen2.5-72b, tp: 2}
      real: {weights: 67.80, activation: 2.29, non_torch: 2.09, kv_cache: 3.04, graphs: 1.61}
    - params: {model: llama-3.1-8b, tp: 4}
      real: {weights: 3.77, activation: 1.89, non_torch: 2.13, kv_cache: 67.44, graphs: 0.67}
    - params: {model: qwen2.5-7b, tp: 4}
      real: {weights: 3.55, activation: 2.21, non_torch: 2.13, kv_cache: 67.34, graphs: 0.64}
    # No graph figure was published for these, so they capture one size, to save time.
    - params: {model: qwen3-14b, vllm: 0.15.0, cuda_graph_sizes: [512]}
      real: {weights: 27.52, activation: 5.64, non_torch: 0.13, kv_cache: 41.94}
    - params: {model: qwen3-14b, vllm: 0.16.0, cuda_graph_sizes: [512]}
      real: {weights: 27.52, activation: 5.64, non_torch: 0.13, kv_cache: 41.94}
    - params: {model: qwen3-14b, vllm: 0.17.0, cuda_graph_sizes: [512]}
      real: {weights: 27.52, activation: 2.23, non_torch: 0.13, kv_cache: 45.34}
    - params: {model: qwen3-14b, vllm: 0.18.0, cuda_graph_sizes: [512]}
      real: {weights: 27.52, activation: 2.23, non_torch: 0.25, kv_cache: 45.23}

L4:
  params: {}
  rows:
    - params:
        model: llama-3.1-8b
        vllm: 0.11.0
        gpu_memory_utilization: 0.92
        max_model_len: 32000
        max_num_seqs: 128
        max_num_batched_tokens: 2048
      real: {weights: 14.99, kv_cache: 4.75, graphs: 0.38}
