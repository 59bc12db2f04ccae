# vllm-project/vllm#20138: data-parallel CUDA graphs overflow four L4s.
# Between 0.9.0 and 0.9.1, data-parallel runs began to capture graphs, which lie outside the budget.
# These are the thread's six configurations. It measured them at the commit that did it:
#
#   vram-harness run matrices/incidents/dp-graphs.yaml --repo VLLM_CLONE --rev 7951d7873
#
# Without a clone they run on 0.9.1. docs/explanation/incidents.md explains the outcomes.
name: dp-graphs
emulate: 4x../profiles/l4-2025.yaml
workload:
  kind: vllm
  requires: ["vllm=={vllm}"]
  # Compiling is half of each start, so the launches share a cache.
  env: {VLLM_CACHE_ROOT: "{checkout}/vram-runs/vllm-cache"}
params:
  vllm: 0.9.1
  model: powermoe-3b
  expert_parallel: true
  gpu_memory_utilization: 0.9
  cuda_graph_sizes: "1,2,4,8,16,...,512"
  # The load of vLLM's examples/offline_inference/data_parallel.py, at its longer output.
  num_prompts: 400
  prompt_len: 6
  output_len: 20
  temperature: 0.8
  top_p: 0.95
include:
  - {dp: 2, tp: 2, max_cuda_graph_size: 0}
  - {dp: 2, tp: 2, max_cuda_graph_size: 496}
  - {dp: 2, tp: 2, max_cuda_graph_size: 512}
  - {dp: 2, tp: 1, max_cuda_graph_size: 512}
  - {dp: 4, tp: 1, max_cuda_graph_size: 512}
  - {dp: 1, tp: 1, max_cuda_graph_size: 512}
expect:
  # What the thread published, and so what real L4s should do. The other four pass.
  - {when: {dp: 2, tp: 2, max_cuda_graph_size: 512, gpu: L4}, status: oom}
  - {when: {dp: 4, gpu: L4}, status: oom}
  # Where the emulated profile disagrees with the thread.
  - {when: {max_cuda_graph_size: 496, gpu: l4-2025}, status: oom}
  - {when: {dp: 4, gpu: l4-2025}, status: pass}
  # 0.9.1 leaves the CUDA context out of its budget, and so has less room than the commit.
  - {when: {vllm: 0.9.1, dp: 2, tp: 1, gpu: l4-2025}, status: oom}
timeout: 30m
