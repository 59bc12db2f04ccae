workload: {kind: reference}
params: {model: tiny, max_num_seqs: 8, max_model_len: 256, num_prompts: 2, prompt_len: 16, gpu_memory_utilization: 10%}
matrix:
  tp: [1, 2]
  cuda_graph_sizes: [eager, "1,2,...,4"]
exclude:
  - {tp: 2, cuda_graph_sizes: "1,2,...,4"}
  - {cuda_graph_sizes: eager}
include:
  - {tp: 2, cuda_graph_sizes: eager}
emulate: 2xL4
