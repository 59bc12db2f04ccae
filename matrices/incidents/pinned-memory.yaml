# vllm-project/vllm#188: "CUDA error: out of memory" that is not GPU memory.
# Under WSL pinned host memory stops at about 2 GB, and early vLLM pinned 4 GiB of swap space.
# Run it under WSL, or emulated: elsewhere both cases pass.
name: pinned-memory
emulate: 1xRTX4090-WSL
workload:
  kind: command
  run: "{python} swap_space.py {swap_gib}"
matrix:
  swap_gib: [1, 4]
expect:
  - {when: {swap_gib: 4, gpu: RTX 4090}, status: oom, kind: pinned_host_oom}
