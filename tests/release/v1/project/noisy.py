"""Takes 2 MiB more on each launch, so that repeats show noise."""

from pathlib import Path

import torch

count = Path("launches")
count.write_text(count.read_text() + "." if count.exists() else "")
size = 100 + 2 * len(count.read_text())
torch.empty(size << 20, dtype=torch.uint8, device="cuda")
