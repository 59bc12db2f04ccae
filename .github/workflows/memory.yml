# Generated. To change it, run this again:
#   vram-harness pipeline matrices/quickstart.yaml matrices/incidents/pinned-memory.yaml --on emulated --baselines .github/baselines --install . --ci github
name: GPU memory
'on':
  push:
    branches:
    - main
    - master
  pull_request: {}
  merge_group: {}
  workflow_dispatch:
    inputs:
      good:
        description: The better commit. Leave it empty to measure the branch, with no bisect.
        type: string
      bad:
        description: The worse commit, as a full hash or a branch. By default, the branch above.
        type: string
      case:
        description: The case's id.
        type: string
        default: tp=1,cuda_graph_sizes=eager
      metric:
        description: The metric to follow. By default, an OOM.
        type: string
      lane:
        description: Where to bisect.
        type: choice
        options:
        - vram-quickstart-emulated
        - vram-pinned-memory-emulated
        default: vram-quickstart-emulated
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true
defaults:
  run:
    shell: bash
jobs:
  vram-baseline:
    name: 'GPU memory: find baselines'
    if: ${{ !inputs.good }}
    permissions:
      contents: read
      actions: read
    outputs:
      vram-quickstart-emulated: ${{ steps.find.outputs.vram-quickstart-emulated }}
      vram-pinned-memory-emulated: ${{ steps.find.outputs.vram-pinned-memory-emulated }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        ref: ${{ github.event.pull_request.head.sha || github.sha }}
        fetch-depth: 0
        filter: blob:none
        persist-credentials: false
    - name: Install vram-harness
      run: |
        venv="$RUNNER_TEMP/vram-harness"
        python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet uv
        "$venv/bin/uv" pip install --quiet --python "$venv" --reinstall-package vram-harness --excludes <(echo torch) -- .
        mkdir -p "$venv/command" && ln -sf ../bin/vram-harness "$venv/command/"
        echo "$venv/command" >> "$GITHUB_PATH"
    - id: find
      name: Find the baselines
      run: vram-harness github baseline matrices/quickstart.yaml matrices/incidents/pinned-memory.yaml --on emulated --baselines .github/baselines --install . 2>&1
      env:
        GITHUB_TOKEN: ${{ github.token }}
    - if: always()
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: vram-part-baselines
        path: vram-runs/github/*/baseline/*
        overwrite: true
        if-no-files-found: ignore
        retention-days: 7
  vram-quickstart-emulated:
    name: 'GPU memory: quickstart, emulated (${{ matrix.shard }}/1)'
    needs:
    - vram-baseline
    strategy:
      fail-fast: false
      matrix:
        shard:
        - 1
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        ref: ${{ github.event.pull_request.head.sha || github.sha }}
        persist-credentials: false
    - id: environments
      if: runner.environment == 'github-hosted'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: |
          ${{ runner.temp }}/vram-harness
          ~/.cache/vram-harness/environments
        key: vram-harness-${{ runner.arch }}-${{ needs.vram-baseline.outputs.vram-quickstart-emulated }}
    - name: Install vram-harness
      run: |
        venv="$RUNNER_TEMP/vram-harness"
        python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet uv
        "$venv/bin/uv" pip install --quiet --python "$venv" --reinstall-package vram-harness -- .
        echo "$venv/bin" >> "$GITHUB_PATH"
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: vram-part-baselines
        path: vram-runs/github
    - name: Run the cases
      run: vram-harness github run vram-quickstart-emulated vram-quickstart-emulated -- matrices/quickstart.yaml --emulate 4xL4 2>&1
      env:
        VRAM_SHARD: ${{ matrix.shard }}/1
    - if: always()
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: vram-part-vram-quickstart-emulated-${{ matrix.shard }}
        path: vram-runs/github/*/shards/*
        overwrite: true
        if-no-files-found: ignore
        retention-days: 7
    - if: runner.environment == 'github-hosted' && github.event_name == 'push' && matrix.shard == 1 && steps.environments.outputs.cache-hit != 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: |
          ${{ runner.temp }}/vram-harness
          ~/.cache/vram-harness/environments
        key: vram-harness-${{ runner.arch }}-${{ needs.vram-baseline.outputs.vram-quickstart-emulated }}
  vram-pinned-memory-emulated:
    name: 'GPU memory: pinned-memory, emulated (${{ matrix.shard }}/1)'
    needs:
    - vram-baseline
    strategy:
      fail-fast: false
      matrix:
        shard:
        - 1
    runs-on: ubuntu-24.04
    timeout-minutes: 70
    steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        ref: ${{ github.event.pull_request.head.sha || github.sha }}
        persist-credentials: false
    - id: environments
      if: runner.environment == 'github-hosted'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: |
          ${{ runner.temp }}/vram-harness
          ~/.cache/vram-harness/environments
        key: vram-harness-${{ runner.arch }}-${{ needs.vram-baseline.outputs.vram-pinned-memory-emulated }}
    - name: Install vram-harness
      run: |
        venv="$RUNNER_TEMP/vram-harness"
        python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet uv
        "$venv/bin/uv" pip install --quiet --python "$venv" --reinstall-package vram-harness -- .
        echo "$venv/bin" >> "$GITHUB_PATH"
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: vram-part-baselines
        path: vram-runs/github
    - name: Run the cases
      run: vram-harness github run vram-pinned-memory-emulated vram-pinned-memory-emulated -- matrices/incidents/pinned-memory.yaml --emulate 1xRTX4090-WSL 2>&1
      env:
        VRAM_SHARD: ${{ matrix.shard }}/1
    - if: always()
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: vram-part-vram-pinned-memory-emulated-${{ matrix.shard }}
        path: vram-runs/github/*/shards/*
        overwrite: true
        if-no-files-found: ignore
        retention-days: 7
    - if: runner.environment == 'github-hosted' && github.event_name == 'push' && matrix.shard == 1 && steps.environments.outputs.cache-hit != 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: |
          ${{ runner.temp }}/vram-harness
          ~/.cache/vram-harness/environments
        key: vram-harness-${{ runner.arch }}-${{ needs.vram-baseline.outputs.vram-pinned-memory-emulated }}
  vram-gate:
    name: ${{ inputs.good && 'No gate' || 'GPU memory gate' }}
    needs:
    - vram-baseline
    - vram-quickstart-emulated
    - vram-pinned-memory-emulated
    if: always() && !inputs.good
    outputs:
      inconclusive: ${{ steps.gate.outputs.inconclusive }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        ref: ${{ github.event.pull_request.head.sha || github.sha }}
        persist-credentials: false
    - name: Install vram-harness
      run: |
        venv="$RUNNER_TEMP/vram-harness"
        python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet uv
        "$venv/bin/uv" pip install --quiet --python "$venv" --reinstall-package vram-harness --excludes <(echo torch) -- .
        mkdir -p "$venv/command" && ln -sf ../bin/vram-harness "$venv/command/"
        echo "$venv/command" >> "$GITHUB_PATH"
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: vram-part-*
        merge-multiple: true
        path: vram-runs/github
    - id: gate
      name: Judge the results
      run: vram-harness github gate matrices/quickstart.yaml matrices/incidents/pinned-memory.yaml --on emulated --baselines .github/baselines --install . 2>&1
      env:
        VRAM_NEEDS: ${{ toJSON(needs) }}
    - if: always()
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: vram-report
        path: vram-runs/github/*/result/*
        overwrite: true
        if-no-files-found: ignore
    - if: always()
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: vram-run-${{ github.sha }}
        path: vram-runs/github/store
        overwrite: true
        if-no-files-found: ignore
  vram-inconclusive:
    name: 'GPU memory: inconclusive'
    needs:
    - vram-gate
    if: always() && github.event_name == 'pull_request' && needs.vram-gate.outputs.inconclusive == 'true'
    runs-on: ubuntu-24.04
    continue-on-error: true
    permissions: {}
    timeout-minutes: 5
    steps:
    - run: echo '::warning::The gate could not judge this change. Its summary says why.' && exit 4
  vram-quickstart-emulated-bisect:
    name: 'GPU memory: bisect quickstart, emulated'
    if: inputs.good && inputs.lane == 'vram-quickstart-emulated'
    runs-on: ubuntu-24.04
    timeout-minutes: 270
    steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        ref: ${{ inputs.bad || github.sha }}
        fetch-depth: 0
        persist-credentials: false
    - name: Install vram-harness
      run: |
        venv="$RUNNER_TEMP/vram-harness"
        python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet uv
        "$venv/bin/uv" pip install --quiet --python "$venv" --reinstall-package vram-harness -- .
        echo "$venv/bin" >> "$GITHUB_PATH"
    - name: Bisect
      run: vram-harness github bisect vram-quickstart-emulated -- matrices/quickstart.yaml --emulate 4xL4 2>&1
    - if: always()
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: vram-bisect
        path: vram-runs/github/vram-quickstart-emulated/bisect
        overwrite: true
        if-no-files-found: ignore
  vram-pinned-memory-emulated-bisect:
    name: 'GPU memory: bisect pinned-memory, emulated'
    if: inputs.good && inputs.lane == 'vram-pinned-memory-emulated'
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        ref: ${{ inputs.bad || github.sha }}
        fetch-depth: 0
        persist-credentials: false
    - name: Install vram-harness
      run: |
        venv="$RUNNER_TEMP/vram-harness"
        python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet uv
        "$venv/bin/uv" pip install --quiet --python "$venv" --reinstall-package vram-harness -- .
        echo "$venv/bin" >> "$GITHUB_PATH"
    - name: Bisect
      run: vram-harness github bisect vram-pinned-memory-emulated -- matrices/incidents/pinned-memory.yaml --emulate 1xRTX4090-WSL 2>&1
    - if: always()
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: vram-bisect
        path: vram-runs/github/vram-pinned-memory-emulated/bisect
        overwrite: true
        if-no-files-found: ignore
