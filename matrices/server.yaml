description: vLLM's own HTTP server holds no more after 50 rounds of requests than after the first few.
emulate: 1xL4
workload: {kind: vllm, mode: server, requires: ["vllm=={vllm}"]}
params:
  model: tiny
  cuda_graph_sizes: [1, 8]
  max_model_len: 1024
  rounds: 50
  num_prompts: 16
  concurrency: 8
  output_len: 16
matrix:
  vllm: [0.19.0, 0.35.0]
budgets:
  leak_bytes: {max: 0}
