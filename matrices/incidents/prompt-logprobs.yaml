# vllm-project/vllm#5907: prompt logprobs kill an engine that started cleanly.
# Profiling leaves them out. A smaller prefill chunk bounds what they take.
name: prompt-logprobs
emulate: 1xL4
workload: {kind: vllm, requires: [vllm==0.9.1]}
params: {model: llama-3.2-1b, cuda_graph_sizes: eager, num_prompts: 1, prompt_len: 8000}
include:
  - {max_num_batched_tokens: 8192}
  - {max_num_batched_tokens: 8192, prompt_logprobs: 1}
  - {max_num_batched_tokens: 512, prompt_logprobs: 1}
expect:
  - when: {max_num_batched_tokens: 8192, prompt_logprobs: 1, gpu: L4}
    status: oom
    kind: device_oom
