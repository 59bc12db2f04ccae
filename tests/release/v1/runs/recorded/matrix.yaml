# vLLM's resolved arguments, as recorded. It runs with dummy weights.
name: recorded
emulate: 1xL4
workload:
  kind: vllm
  python: /venv/bin/python
  env: {VLLM_USE_FLASHINFER_SAMPLER: '0'}
params: {model: /project/model, dtype: bfloat16, cuda_graph_sizes: eager,
  gpu_memory_utilization: 0.002, max_num_seqs: 256, max_model_len: 2048, max_num_batched_tokens: 8192,
  engine_args.block_size: 32}
