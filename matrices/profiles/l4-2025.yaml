# A device profile: the L4s of vLLM's CI in mid-2025, as far as vllm-project/vllm#20138 shows them.
extends: L4-cuda12.2
graphs: {kernel_node: 40000, blas_node: 40000, copy_node: 40000}
sources:
  graphs: fitted to the 41 MB per capture size that the thread reports for dp=4
