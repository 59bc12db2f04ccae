"""Runs cases: the GPUs, the runner, shards, and the reruns that a gate needs."""
