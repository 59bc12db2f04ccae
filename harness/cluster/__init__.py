"""Reserves GPUs and supervises process trees. Only `ray_pool` and `ray_start` import Ray."""
