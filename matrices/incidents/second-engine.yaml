# vllm-project/vllm#21073: `del llm` frees nothing when the engine is in the same process.
name: second-engine
emulate: 1xL4
workload:
  kind: command
  requires: [vllm==0.19.0]
  run: "{python} second_engine.py ../../harness/models/shapes/llama-3.2-1b"
  env: {VLLM_ENABLE_V1_MULTIPROCESSING: "{own_process}"}
matrix:
  own_process: [0, 1]
expect:
  - {when: {own_process: 0}, status: oom, kind: startup_free_memory}
