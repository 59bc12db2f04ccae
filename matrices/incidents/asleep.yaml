# vllm-project/vllm#32714: from 0.14.0 to 0.16.0, sleep leaves the weights on the GPU.
name: asleep
emulate: 1xL4
workload: {kind: vllm, requires: ["vllm=={vllm}"]}
params:
  vllm: 0.16.0
  model: llama-3.2-1b
  cuda_graph_sizes: eager
  max_model_len: 1024
  max_num_seqs: 8
  num_prompts: 2
  sleep: 2
budgets:
  asleep_bytes: {max: 2 GiB}  # Less than the weights alone.
