# The case that the suites' tests start from. Each changes what it needs.
name: reference
workload: {kind: reference}
params: {model: llama-3.2-1b, cuda_graph_sizes: eager, max_model_len: 8192}
