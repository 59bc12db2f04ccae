# A vram-harness baseline. To accept a change: vram-harness baseline RUN --output FILE
baseline: 1
cases:
- id: batch=16
  group: job
  status: pass
  setting:
    emulated: true
    gpu: NVIDIA L4
    gpu_bytes: 1670381568
    driver: 580.178.04
    torch: 2.14.1+cu130
  ranks:
  - rank: 0
    metrics:
      peak_allocated_bytes: 239075328
      peak_reserved_bytes: 255852544
      non_torch_bytes: 291504128
      peak_device_bytes: 547356672
      min_headroom_bytes: 1123024896
      min_free_bytes: 1123024896
      graph_bytes: 226492416
      weights_bytes: 104857600
      kv_tokens: 4096
      pinned_host_bytes: 0
    graphs_mib:
      full: {8: 130, 1: 16}
- id: batch=256
  group: job
  status: oom
  setting:
    emulated: true
    gpu: NVIDIA L4
    gpu_bytes: 1670381568
    driver: 580.178.04
    torch: 2.14.1+cu130
  ranks:
  - rank: 0
    metrics:
      peak_allocated_bytes: 104857600
      peak_reserved_bytes: 104857600
      non_torch_bytes: 291504128
      peak_device_bytes: 396361728
      min_headroom_bytes: 1274019840
      min_free_bytes: 1274019840
      graph_bytes: 75497472
      weights_bytes: 104857600
      kv_tokens: 4096
      pinned_host_bytes: 0
    graphs_mib:
      full: {8: 2}
- id: default
  group: noisy
  status: pass
  setting:
    emulated: true
    gpu: NVIDIA L4
    gpu_bytes: 23675797504
    driver: 580.178.04
    torch: 2.14.1+cu130
  noise:
    peak_allocated_bytes: 2097152
    peak_reserved_bytes: 2097152
    peak_device_bytes: 2097152
    min_headroom_bytes: 2097152
    min_free_bytes: 2097152
  ranks:
  - rank: 0
    metrics:
      peak_allocated_bytes: 104857600
      peak_reserved_bytes: 104857600
      non_torch_bytes: 216006656
      peak_device_bytes: 320864256
      min_headroom_bytes: 23354933248
      min_free_bytes: 23354933248
      graph_bytes: 0
      pinned_host_bytes: 0
boundaries:
- case: default
  group: job
  param: batch
  edges:
  - last_pass: 16
    first_fail: 256
