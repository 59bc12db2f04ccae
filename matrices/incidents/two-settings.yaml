# vllm-project/vllm#20153: CI went green with max_num_seqs=64 and utilization 0.8. Were both needed?
#
#   vram-harness bisect params matrices/incidents/two-settings.yaml \
#       --good max_num_seqs=64 --good gpu_memory_utilization=0.8
#
# On a driver before CUDA 12.4 one rank's graphs overflow an L4, which makes each launch cheap.
# For the thread's own layout, add --set dp=2 --set tp=2 --set expert_parallel=true.
name: two-settings
emulate: 4xL4-cuda12.2
workload: {kind: vllm, requires: [vllm==0.9.1]}
params: {model: powermoe-3b}
expect:
  - {when: {gpu: L4}, status: oom}
timeout: 30m
