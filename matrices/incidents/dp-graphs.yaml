# vllm-project/vllm#20138: data-parallel CUDA graphs overflow four L4s.
# Between 0.9.0 and 0.9.1, data-parallel runs began to capture graphs, which lie outside the budget.
# These are the six configurations that the thread reports, with the outcomes that it reports.
name: dp-graphs
emulate: 4x../profiles/l4-2025.yaml
workload:
  kind: vllm
  requires: ["vllm=={vllm}"]
  # Compiling is half of each start, so the launches share a cache. Search it with --jobs 1.
  env: {VLLM_CACHE_ROOT: "{checkout}/vram-runs/vllm-cache"}
params:
  vllm: 0.9.1
  model: powermoe-3b
  expert_parallel: true
  gpu_memory_utilization: 0.9
  cuda_graph_sizes: "1,2,4,8,16,...,512"
include:
  - {dp: 2, tp: 2, max_cuda_graph_size: 0}
  - {dp: 2, tp: 2, max_cuda_graph_size: 496}
  - {dp: 2, tp: 2, max_cuda_graph_size: 512}
  - {dp: 2, tp: 1, max_cuda_graph_size: 512}
  - {dp: 4, tp: 1, max_cuda_graph_size: 512}
  - {dp: 1, tp: 1, max_cuda_graph_size: 512}
expect:
  - {when: {dp: 2, tp: 2, max_cuda_graph_size: 512, gpu: L4}, status: oom}
  - {when: {dp: 4, gpu: L4}, status: oom}
timeout: 30m
