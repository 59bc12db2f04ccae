"""What `calibrate` does to a GPU: `python -m vram_probe.experiments FILE GPUS`.

Experiments only take readings. `harness.calibration` turns them into a profile's constants.
"""
