# On real H100s, Qwen3-14B's activation peak fell from 5.64 GiB in vLLM 0.16.0 to 2.23 in 0.17.0.
name: activation-peak
emulate: 1xH100
workload: {kind: vllm, requires: ["vllm=={vllm}"]}
params:
  vllm: 0.17.0
  model: qwen3-14b
  cuda_graph_sizes: eager
  gpu_memory_utilization: 0.95
  max_model_len: 8192
  max_num_seqs: 1024
  max_num_batched_tokens: 8192
budgets:
  activation_peak_bytes: {max: 3 GiB}
