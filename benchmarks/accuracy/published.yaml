# What vLLM and SGLang printed on real GPUs, and the settings that reproduce each start.
#
# A row takes the keys of its group, and adds its `params` to the group's.
#   source, log  Where the figures were published. `log` goes on from `source`.
#   params       Matrix parameters. A model is a shipped one, or is in models.yaml.
#   real         GiB, but for `kv_tokens`. `oom` is the phase in which the real start ran out.
#   fitted       The figures that a profile's constants were fitted to.
#   not_run      Why the start cannot be reproduced.

# Measured by the llm-d-planner project (Apache-2.0), with the batch sizes of `vllm serve` on this card.
- source: https://github.com/llm-d-incubation/llm-d-planner/blob/d3121e059da88662db39a926a3ead964be97359b/accuracy/results/v0.19.0/logs/
  card: H100
  engine: vllm
  release: 0.19.0
  params:
    gpu_memory_utilization: 0.95
    max_model_len: 8192
    max_num_seqs: 1024
    max_num_batched_tokens: 8192
    engine_args.enable_prefix_caching: false
  rows:
    - name: llama-3.1-8b
      log: meta-llama-llama-3-1-8b---h100-80gb--tp1pp1dp1--8192.log
      fitted: [at_start, graphs]
      params: {model: llama-3.1-8b}
      real: {at_start: 0.51, weights: 14.99, activation: 1.89, non_torch: 0.25, kv_cache: 58.11, graphs: 0.91}
    - name: llama-3.1-8b warm
      log: meta-llama-llama---h100-80gb--tp1pp1dp1--8192-dtbf16.log
      compile_cache: warm
      params: {model: llama-3.1-8b}
      real: {at_start: 0.51, weights: 14.99, activation: 1.89, non_torch: 0.25, kv_cache: 58.11, graphs: 0.91}
    - name: llama-3.1-8b float16
      log: meta-llama-llama-3--h100-80gb--tp1pp1dp1--8192-dtf16.log
      params: {model: llama-3.1-8b, dtype: float16}
      real: {at_start: 0.51, weights: 14.99, activation: 1.89, non_torch: 0.25, kv_cache: 58.11, graphs: 0.91}
    - name: llama-3.1-8b float32
      log: meta-llama-llama-3--h100-80gb--tp1pp1dp1--8192-dtf32.log
      params: {model: llama-3.1-8b, dtype: float32}
      real: {at_start: 0.51, weights: 29.98, activation: 2.21, non_torch: 0.25, kv_cache: 42.8, graphs: 0.79}
    - name: llama-3.1-8b length 2048
      log: meta-llama-llama-3-1-8b---h100-80gb--tp1pp1dp1--2048.log
      params: {model: llama-3.1-8b, max_model_len: 2048}
      real: {at_start: 0.51, weights: 14.99, activation: 1.89, non_torch: 0.25, kv_cache: 58.11, graphs: 0.91}
    - name: llama-3.1-8b length 4096
      log: meta-llama-llama-3-1-8b---h100-80gb--tp1pp1dp1--4096.log
      params: {model: llama-3.1-8b, max_model_len: 4096}
      real: {at_start: 0.51, weights: 14.99, activation: 1.89, non_torch: 0.25, kv_cache: 58.11, graphs: 0.91}
    - name: llama-3.1-8b fp8 KV
      log: meta-llama---h100-80gb--tp1pp1dp1--8192-dtbf16-kvfp8.log
      params: {model: llama-3.1-8b, engine_args.kv_cache_dtype: fp8}
      real: {at_start: 0.51, weights: 14.99, activation: 1.89, non_torch: 0.25, kv_cache: 58.11, graphs: 0.91}
    - name: llama-3.1-8b fp8
      log: meta-llama-llama-3---h100-80gb--tp1pp1dp1--8192-qfp8.log
      params: {model: llama-3.1-8b, engine_args.quantization: fp8}
      real: {at_start: 0.51, weights: 8.49, activation: 1.89, non_torch: 0.25, kv_cache: 64.61, graphs: 0.87}
    - name: llama-3.1-8b-w8a8
      log: w8a8-redhatai-llam--h100-80gb--tp1pp1dp1--8192-dtf16.log
      params: {model: llama-3.1-8b-w8a8, dtype: float16}
      real: {at_start: 0.51, weights: 8.49, activation: 1.89, non_torch: 0.25, kv_cache: 64.6, graphs: 0.94}
    - name: qwen2.5-7b
      log: qwen-qwen2-5-7b-instruct--h100-80gb--tp1pp1dp1--8192.log
      params: {model: qwen2.5-7b}
      real: {at_start: 0.51, weights: 14.25, activation: 2.21, non_torch: 0.24, kv_cache: 58.53, graphs: 0.87}
    - name: qwen3-8b
      log: qwen-qwen3-8b--h100-80gb--tp1pp1dp1--8192.log
      params: {model: qwen3-8b}
      real: {at_start: 0.51, weights: 15.27, activation: 2.21, non_torch: 0.25, kv_cache: 57.5, graphs: 0.96}
    - name: qwen3-30b-a3b
      log: qwen-qwen3-30b-a3b--h100-80gb--tp1pp1dp1--8192.log
      params: {model: qwen3-30b-a3b}
      real: {at_start: 0.51, weights: 56.88, activation: 2.68, non_torch: 0.27, kv_cache: 15.41, graphs: 1.41}
    - name: deepseek-v2-lite
      log: deepseek-ai-deepseek-v2---h100-80gb--tp1pp1dp1--8192.log
      params: {model: deepseek-v2-lite}
      real: {at_start: 0.51, weights: 29.43, activation: 1.93, non_torch: 0.26, kv_cache: 43.61, graphs: 1.57}
    - name: gemma-3-4b
      log: google-gemma-3-4b-it--h100-80gb--tp1pp1dp1--8192.log
      params: {model: gemma-3-4b}
      real: {at_start: 0.51, weights: 8.58, activation: 3.89, non_torch: 0.25, kv_cache: 62.51, graphs: 0.67}
    - name: mistral-small-3.1
      log: mistralai-mistral-small---h100-80gb--tp1pp1dp1--8192.log
      params: {model: mistral-small-3.1}
      real: {at_start: 0.51, weights: 44.76, activation: 2.03, non_torch: 0.25, kv_cache: 28.19, graphs: 1.06}
    - name: kimi-vl-a3b
      log: moonshotai-kimi-vl-a3b-i--h100-80gb--tp1pp1dp1--8192.log
      params: {model: kimi-vl-a3b, engine_args.trust_remote_code: true}
      real: {at_start: 0.51, weights: 30.74, activation: 2.92, non_torch: 0.25, kv_cache: 41.32, graphs: 1.5}
    - name: gpt-oss-20b
      log: openai-gpt-oss-20b--h100-80gb--tp1pp1dp1--8192.FAILED.log
      params: {model: gpt-oss-20b}
      real: {oom: warmup, at_start: 0.51, weights: 13.64, activation: 2.87, non_torch: 0.25, kv_cache: 58.47, graphs: 1.84}
    # Of the two stages, the second has the larger peak and so sets the cache's size.
    - name: llama-3.1-8b pp=2
      log: meta-llama-llama-3-1-8b---h100-80gb--tp1pp2dp1--8192.log
      fitted: [at_start]
      params: {model: llama-3.1-8b, pp: 2}
      real: {at_start: 1.43, weights: 7.51, activation: 2.01, non_torch: 0.07, kv_cache: 65.63, graphs: 0.65}
    - name: llama-3.1-8b tp=2
      log: meta-llama-llama-3-1-8b---h100-80gb--tp2pp1dp1--8192.log
      params: {model: llama-3.1-8b, tp: 2}
      real: {at_start: 1.53, weights: 7.51, activation: 1.89, non_torch: 2.07, kv_cache: 63.76, graphs: 0.76}
    - name: qwen2.5-7b tp=2
      log: qwen-qwen2-5-7b-instruct--h100-80gb--tp2pp1dp1--8192.log
      params: {model: qwen2.5-7b, tp: 2}
      real: {at_start: 1.53, weights: 7.12, activation: 2.21, non_torch: 2.06, kv_cache: 63.84, graphs: 0.71}
    - name: mixtral-8x7b tp=2
      log: mistralai-mixtral-8x7b-i--h100-80gb--tp2pp1dp1--8192.log
      params: {model: mixtral-8x7b, tp: 2}
      real: {at_start: 2.01, weights: 43.51, activation: 1.21, non_torch: 2.07, kv_cache: 28.44, graphs: 0.93}
    - name: qwen2.5-72b tp=2
      log: qwen-qwen2-5-72b-instruc--h100-80gb--tp2pp1dp1--8192.log
      params: {model: qwen2.5-72b, tp: 2}
      real: {at_start: 1.53, weights: 67.8, activation: 2.29, non_torch: 2.09, kv_cache: 3.04, graphs: 1.61}
    - name: llama-3.3-70b-fp8 tp=2
      log: fp8dyn-llama-3-3-70b--h100-80gb--tp2pp1dp1--8192.log
      params: {model: llama-3.3-70b-fp8, tp: 2}
      real: {at_start: 1.53, weights: 33.88, activation: 1.96, non_torch: 2.1, kv_cache: 37.28, graphs: 1.79}
    - name: gpt-oss-20b tp=2
      log: openai-gpt-oss-20b--h100-80gb--tp2pp1dp1--8192.FAILED.log
      params: {model: gpt-oss-20b, tp: 2}
      real: {oom: warmup, at_start: 2.01, weights: 7.01, activation: 2.87, non_torch: 2.07, kv_cache: 63.28, graphs: 1.55}
    - name: gpt-oss-20b tp=2 at 0.9, warm
      log: openai-gpt-oss-20b--h100-80gb--tp2pp1dp1--8192.log
      compile_cache: warm
      params: {model: gpt-oss-20b, gpu_memory_utilization: 0.9, tp: 2}
      real: {at_start: 2.01, weights: 7.01, activation: 2.87, non_torch: 2.07, kv_cache: 59.32, graphs: 1.55}
    - name: llama-3.1-8b tp=4
      log: meta-llama-llama-3-1-8b---h100-80gb--tp4pp1dp1--8192.log
      params: {model: llama-3.1-8b, tp: 4}
      real: {at_start: 1.55, weights: 3.77, activation: 1.89, non_torch: 2.13, kv_cache: 67.44, graphs: 0.67}
    - name: qwen2.5-7b tp=4
      log: qwen-qwen2-5-7b-instruct--h100-80gb--tp4pp1dp1--8192.log
      params: {model: qwen2.5-7b, tp: 4}
      real: {at_start: 1.55, weights: 3.55, activation: 2.21, non_torch: 2.13, kv_cache: 67.34, graphs: 0.64}
    - name: llama-4-scout tp=4
      log: meta-llama-llama-4-scout--h100-80gb--tp4pp1dp1--8192.log
      params: {model: llama-4-scout, tp: 4}
      real: {at_start: 2.07, weights: 53.12, activation: 3.19, non_torch: 2.17, kv_cache: 16.75, graphs: 1.13}

# The same project's sweep. It gives no graph figure, so these capture one size, to save time.
- source: https://github.com/llm-d-incubation/llm-d-planner/blob/d3121e059da88662db39a926a3ead964be97359b/accuracy/results/version-sweep/runs/
  card: H100
  engine: vllm
  params:
    gpu_memory_utilization: 0.95
    max_model_len: 8192
    max_num_seqs: 1024
    max_num_batched_tokens: 8192
    engine_args.enable_prefix_caching: false
    cuda_graph_sizes: [512]
  rows:
    # Its 0.15.0 run has the figures of its 0.16.0 run.
    - name: qwen3-14b
      log: qwen3-14b-vllm-v0-16-0--h100-80gb--tp1pp1dp1--8192.json
      release: 0.15.0
      params: {model: qwen3-14b}
      real: {weights: 27.52, activation: 5.64, non_torch: 0.13, kv_cache: 41.94}
    - name: qwen3-14b
      log: qwen3-14b-vllm-v0-16-0--h100-80gb--tp1pp1dp1--8192.json
      release: 0.16.0
      params: {model: qwen3-14b}
      real: {weights: 27.52, activation: 5.64, non_torch: 0.13, kv_cache: 41.94}
    - name: qwen3-14b
      log: qwen3-14b-vllm-v0-17-0--h100-80gb--tp1pp1dp1--8192.json
      release: 0.17.0
      params: {model: qwen3-14b}
      real: {weights: 27.52, activation: 2.23, non_torch: 0.13, kv_cache: 45.34}
    - name: qwen3-14b
      log: qwen3-14b-vllm-v0-18-0--h100-80gb--tp1pp1dp1--8192.json
      release: 0.18.0
      params: {model: qwen3-14b}
      real: {weights: 27.52, activation: 2.23, non_torch: 0.25, kv_cache: 45.23}

# The card is inferred from the author's write-up.
- source: https://github.com/MicheleCampi/cuda-graphs-experiment/blob/c78bd29283d26296b2fbdd728ea90f7459ca90b1/results/vllm_server.log
  card: H100
  engine: vllm
  release: 0.23.0
  rows:
    - name: qwen2.5-7b warm
      compile_cache: warm
      params:
        model: qwen2.5-7b
        gpu_memory_utilization: 0.92
        max_model_len: 32768
        max_num_batched_tokens: 8192
        engine_args.usage_context: OPENAI_API_SERVER
      real: {weights: 14.29, kv_cache: 55.63, graphs: 0.58}

- source: https://github.com/NnamdiOdozi/mlops-assignment/blob/0eb0115f8fa985587481c99e737d6347f0df2cd5/logs/vllm.log
  card: H100
  engine: vllm
  release: 0.22.1
  rows:
    - name: qwen3-30b-a3b-2507 fp8
      params:
        model: qwen3-30b-a3b-2507
        max_model_len: 8192
        max_num_seqs: 64
        max_num_batched_tokens: 8192
        engine_args.quantization: fp8
      real: {weights: 29.08, kv_cache: 42.54, graphs: 0.22}

- source: https://github.com/kolyangg/mlops-assignment/blob/daaf8cb3262f5daa5d099ff13a25e2a38e7cf765/logs/vllm.log
  card: H100
  engine: vllm
  release: 0.10.2
  rows:
    - name: qwen3-30b-a3b-2507
      params:
        model: qwen3-30b-a3b-2507
        max_model_len: 6144
        engine_args.usage_context: OPENAI_API_SERVER
      real: {at_start: 0.61, weights: 56.93, activation: 5.58, non_torch: 0.07, kv_cache: 8.68, graphs: 0.69}

# Graph figures that were published as negative are left out.
- source: https://github.com/llm-d/llm-d-benchmark/blob/b89b21c183be3533f4ce416b870e58e3708de1ad/config_explorer/empirical-vllm-memory-results.md
  card: H100
  engine: vllm
  not_run: the release is not named
  rows:
    - name: llama-3.1-8b
      real: {weights: 14.99, activation: 4.76, non_torch: 0.13, kv_cache: 51.38}
    - name: qwen3-0.6b
      real: {weights: 1.12, activation: 5.56, non_torch: 0.13, kv_cache: 64.45, graphs: 0.1}
    - name: qwen3-32b
      real: {weights: 61.03, activation: 5.64, non_torch: 0.14, kv_cache: 4.45}
    - name: qwen3-32b tp=2
      real: {weights: 30.59, activation: 5.64, non_torch: 0.54, kv_cache: 34.49}

- source: https://github.com/bowenwan6/sglang-vllm-profiler/blob/10a058f2e5878ea117b6fb0c1e47ae76427d650b/logs/phase0/vllm_server.log
  card: H200
  engine: vllm
  release: 0.19.0
  rows:
    - name: qwen3-vl-8b
      params:
        model: qwen3-vl-8b
        gpu_memory_utilization: 0.9
        engine_args.usage_context: OPENAI_API_SERVER
      real: {weights: 16.78, kv_cache: 105.89, graphs: 1.01}

- source: https://github.com/bowenwan6/sglang-vllm-profiler/blob/10a058f2e5878ea117b6fb0c1e47ae76427d650b/logs/phase0/sglang_server.log
  card: H200
  engine: sglang
  not_run: a build from source, between releases
  rows:
    - name: qwen3-vl-8b
      real: {weights: 16.52, graphs: 1.1, kv_tokens: 729090}

# Driver 580.82.07.
- source: https://github.com/manojarulmurugan/SpecDecoding-Study-vLLM-SGLang/blob/d96e4fb6ecef886add914a3e12204a10603ec6e2/
  card: A100-80
  engine: vllm
  release: 0.24.0
  params:
    dtype: float16
    gpu_memory_utilization: 0.85
    max_model_len: 8192
    engine_args.enable_prefix_caching: false
    engine_args.usage_context: OPENAI_API_SERVER
  rows:
    - name: llama-3.1-8b
      log: phase2_results/server_logs/server_20260708_214450.log
      params: {model: llama-3.1-8b}
      real: {weights: 15.0, kv_cache: 51.24, graphs: 0.56}
    - name: llama-3.1-8b fp8 KV
      log: phase2_results/server_logs/server_20260708_223021.log
      params: {model: llama-3.1-8b, engine_args.kv_cache_dtype: fp8}
      real: {weights: 15.0, kv_cache: 51.24, graphs: 0.88}
    - name: llama-3.1-8b EAGLE3
      log: phase2_results/server_logs/server_20260708_225807.log
      params:
        model: llama-3.1-8b
        engine_args.speculative_config: &eagle3
          {method: eagle3, model: llama-3.1-8b-eagle3, num_speculative_tokens: 5, draft_tensor_parallel_size: 1}
      real: {weights: 15.8, kv_cache: 50.27, graphs: 0.88}
    - name: llama-3.1-8b fp8 KV, EAGLE3
      log: phase3_results/server_logs/server_20260709_204744.log
      params:
        model: llama-3.1-8b
        engine_args.kv_cache_dtype: fp8
        engine_args.speculative_config: *eagle3
      real: {weights: 15.8, kv_cache: 50.27, graphs: 0.48}
    - name: llama-3.1-8b fp8 KV, EAGLE3, warm
      log: phase3_results/server_logs/server_20260709_231406.log
      compile_cache: warm
      params:
        model: llama-3.1-8b
        engine_args.kv_cache_dtype: fp8
        engine_args.speculative_config: *eagle3
      real: {weights: 15.8, kv_cache: 51.17, graphs: 0.48}
    - name: llama-3.1-8b-awq
      log: phase2_results/server_logs/server_20260708_221106.log
      params: {model: llama-3.1-8b-awq, engine_args.quantization: awq_marlin}
      real: {weights: 5.39, kv_cache: 60.85, graphs: 0.57}
    - name: llama-3.1-8b-awq EAGLE3
      log: phase3_results/server_logs/server_20260709_202716.log
      params:
        model: llama-3.1-8b-awq
        engine_args.quantization: awq_marlin
        engine_args.speculative_config: *eagle3
      real: {weights: 6.18, kv_cache: 59.89, graphs: 0.87}
    - name: llama-3.1-8b-awq fp8 KV, EAGLE3
      log: phase3_results/server_logs/server_20260709_211104.log
      params:
        model: llama-3.1-8b-awq
        engine_args.quantization: awq_marlin
        engine_args.kv_cache_dtype: fp8
        engine_args.speculative_config: *eagle3
      real: {weights: 6.18, kv_cache: 59.89, graphs: 0.49}
    - name: llama-3.1-8b-awq fp8 KV, EAGLE3, warm
      log: phase3_results/server_logs/server_20260709_213319.log
      compile_cache: warm
      params:
        model: llama-3.1-8b-awq
        engine_args.quantization: awq_marlin
        engine_args.kv_cache_dtype: fp8
        engine_args.speculative_config: *eagle3
      real: {weights: 6.18, kv_cache: 60.79, graphs: 0.49}
    - name: llama-3-8b
      log: block0_results/server_logs/server_20260707_082602.log
      params: {model: llama-3-8b, gpu_memory_utilization: 0.8, max_model_len: 4096}
      real: {weights: 14.96, kv_cache: 47.32, graphs: 0.56}
    - name: llama-3-8b EAGLE
      log: block0_results/server_logs/server_20260707_081401.log
      params:
        model: llama-3-8b
        gpu_memory_utilization: 0.8
        max_model_len: 4096
        engine_args.speculative_config: {method: eagle, model: llama-3-8b-eagle, num_speculative_tokens: 5, draft_tensor_parallel_size: 1}
      real: {weights: 15.43, kv_cache: 46.77, graphs: 0.83}

# The card, tp and utilization are from the files' names. Qwen2-7B has the shape of Qwen2.5-7B.
- source: https://github.com/dennislee22/vLLM-benchmarking/blob/b474d1e053c35c9aef8c02aae4efbc0d8675f033/log/
  card: A100-80
  engine: vllm
  release: 0.10.1.1
  params:
    max_model_len: 16384
    max_num_batched_tokens: 2048
    engine_args.usage_context: OPENAI_API_SERVER
  rows:
    - name: qwen2-7b at 0.25
      log: vllm-7B-1gpuA10080GB-0.25GRAM.log
      params: {model: qwen2.5-7b, gpu_memory_utilization: 0.25}
      real: {weights: 14.25, kv_cache: 5.01, graphs: 0.5}
    - name: qwen2-7b at 0.5
      log: vllm-7B-1gpuA10080GB-0.5GRAM.log
      params: {model: qwen2.5-7b, gpu_memory_utilization: 0.5}
      real: {weights: 14.25, kv_cache: 24.83, graphs: 0.5}
    - name: qwen2-7b tp=2 at 0.25
      log: vllm-7B-2gpuA10080GB-0.25GRAM-same-node.log
      params: {model: qwen2.5-7b, gpu_memory_utilization: 0.25, tp: 2}
      real: {weights: 7.12, kv_cache: 12.02, graphs: 0.65}
    - name: qwen2-7b tp=2 at 0.5
      log: vllm-7B-2gpuA10080GB-0.5GRAM-same-node.log
      params: {model: qwen2.5-7b, gpu_memory_utilization: 0.5, tp: 2}
      real: {weights: 7.12, kv_cache: 31.83, graphs: 0.65}

- source: https://github.com/CalvinXKY/InfraTech/blob/b55ed0b7bcadcc1b203d98af5d2b9d83bb2b9299/llm_infer/switch_role_update_weights.ipynb
  card: A100-80
  engine: vllm
  release: 0.13.0
  not_run: NVIDIA's own build
  rows:
    - name: qwen2.5-7b sleep mode
      real: {weights: 14.25, kv_cache: 55.63, graphs: 0.49}

# The card is inferred from the size of the cache. The driver is not named.
- source: https://github.com/qweewqq/EnergyLLM/blob/3fffed34b6995f54dcc7faa1d4493c345a998655/vllm_profiler.log
  card: A100-40
  engine: vllm
  release: 0.11.0
  rows:
    - name: llama-3.1-8b
      params:
        model: llama-3.1-8b
        max_model_len: 4096
        max_num_batched_tokens: 2048
        engine_args.usage_context: OPENAI_API_SERVER
      real: {weights: 14.99, kv_cache: 19.24, graphs: 2.85}

# The card is inferred from the repository. The driver is not named.
- source: https://github.com/abinavChandar/demo_env_l4/blob/a7412410f3430401527878bfb0e6e4a15a5e5fe1/vllm.log
  card: L4
  engine: vllm
  release: 0.11.0
  rows:
    - name: llama-3.1-8b
      params:
        model: llama-3.1-8b
        gpu_memory_utilization: 0.92
        max_model_len: 32000
        max_num_seqs: 128
        max_num_batched_tokens: 2048
      real: {weights: 14.99, kv_cache: 4.75, graphs: 0.38}

# Driver 615.71.09.
- source: https://github.com/rohitg00/ai-engineering-from-scratch/blob/
  card: L4
  engine: sglang
  release: 0.5.22
  params:
    gpu_memory_utilization: 0.85
  rows:
    - name: qwen3-8b
      log: b003e01bbc6327fb331274ffbd05a1c6e369270b/manuals/sglang-101/capture/gpu/out-l4/server-default.log
      params: {model: qwen3-8b}
      real: {weights: 15.28, graphs: 0.97, kv_tokens: 22939}
    - name: qwen3-8b eager
      log: a06d7f0144919961a0a4df72b1dd5abe6684eadb/manuals/sglang-101/capture/gpu/out-l4/server-no-cuda-graph.log
      params: {model: qwen3-8b, cuda_graph_sizes: eager}
      real: {weights: 15.28, kv_tokens: 22939}
    # The weights are the model's 15.28 and the draft's 1.90.
    - name: qwen3-8b EAGLE3
      log: a06d7f0144919961a0a4df72b1dd5abe6684eadb/manuals/sglang-101/capture/gpu/out-l4/server-eagle3.log
      params:
        model: qwen3-8b
        engine_args.speculative_algorithm: EAGLE3
        engine_args.speculative_draft_model_path: qwen3-8b-eagle3
        engine_args.speculative_num_steps: 3
        engine_args.speculative_eagle_topk: 1
        engine_args.speculative_num_draft_tokens: 4
      real: {weights: 17.18, kv_tokens: 8827}
    - name: qwen3-8b second session
      log: 6408421f5cc9336d718d364c507d4379a852e282/manuals/sglang-101/capture/gpu/out-l4/server-load-default.log
      params: {model: qwen3-8b}
      real: {weights: 15.28, kv_tokens: 24094}
    # The fraction is inferred: the pool is exactly that of the row above.
    - name: qwen3-8b second session, chunk 8192
      log: a06d7f0144919961a0a4df72b1dd5abe6684eadb/manuals/sglang-101/capture/gpu/incidents/l4-chunk-8192-prefill-graph-oom.txt
      params: {model: qwen3-8b, max_num_batched_tokens: 8192}
      real: {oom: capture, kv_tokens: 24094}

- source: https://github.com/vllm-project/vllm/issues/7593
  card: L4
  engine: vllm
  not_run: the release is not named
  rows:
    - name: gemma-2-9b tp=8
      real: {oom: capture, weights: 2.35}

- source: https://github.com/vllm-project/vllm/issues/20138
  card: L4
  engine: vllm
  not_run: a commit between releases, which [Incidents](incidents.md#the-six-verdicts) runs
  rows:
    - name: powermoe-3b dp=4
      real: {oom: capture}

# Driver 580.126.09.
- source: https://github.com/mrefaat87/vLLM-Inference-Lab/blob/f1d258dd9d6b8a60ba6933b2f790a3d47cf1025f/
  card: T4
  engine: vllm
  release: 0.17.1
  params:
    dtype: float16
    max_model_len: 2048
    max_num_batched_tokens: 2048
    engine_args.usage_context: OPENAI_API_SERVER
  rows:
    - name: qwen2.5-7b-gptq-int8 eager
      log: stage2_exp1_server_logs.txt
      fitted: [kv_cache]
      params:
        model: qwen2.5-7b-gptq-int8
        cuda_graph_sizes: eager
        engine_args.quantization: gptq
        engine_args.enable_prefix_caching: false
      real: {weights: 8.31, kv_cache: 4.21}
    - name: qwen2.5-7b-awq
      log: stage2_exp23_server_logs.txt
      params: {model: qwen2.5-7b-awq, engine_args.quantization: awq_marlin}
      real: {weights: 5.2, kv_cache: 6.83, graphs: 0.83}

- source: https://github.com/vllm-project/vllm/issues/15815
  card: L40S
  engine: vllm
  not_run: the release is not named
  rows:
    - name: qwen2.5-32b tp=2
      real: {weights: 30.71, activation: 1.26, non_torch: 0.3, kv_cache: 7.71}

- source: https://github.com/vllm-project/vllm/issues/10517
  card: RTX 3090
  engine: vllm
  not_run: no profile of the card, and the release is not named
  rows:
    - name: llama-3.1-8b
      real: {weights: 14.99, non_torch: 0.35, kv_cache: 3.81}

- source: https://github.com/LMCache/LMCache/issues/3430
  card: RTX A5000
  engine: vllm
  release: 0.21.0
  not_run: no profile of the card
  rows:
    - name: qwen3-8b LMCache
      real: {kv_cache: 6.37}

- source: https://github.com/muhammad-musa-ml/vllm-serving-bench/blob/fc21bdc13dd7f21ec0ed36455447fa786454d2b0/tests/fixtures/fp16-startup-excerpt.log
  card: Unnamed
  engine: vllm
  release: 0.32.0
  not_run: the card is not named
  rows:
    - name: qwen2.5-1.5b
      real: {weights: 2.98, activation: 0.56, kv_cache: 1.13, graphs: 0.06}

- source: https://github.com/CiaranCw/vLLM-Inference-Lab/blob/edb26833a2979b82644fe8b26d126c1023a835d1/logs/m12/server.log
  card: Unnamed
  engine: vllm
  not_run: a local build, and the card is not named
  rows:
    - name: qwen2.5-0.5b
      real: {weights: 0.93, kv_cache: 8.37}
