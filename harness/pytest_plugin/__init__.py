"""What the pytest plugin does once it is used. Its hooks are in `vram_harness.plugin`."""

from vram_harness.plugin import *  # noqa: F403
