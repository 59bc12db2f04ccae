import pytest

from harness import GiB


@pytest.fixture
def card(vram):
    """The GPU's size in bytes. Tests take their sizes from it, so they hold on any card."""
    return vram.gpus[0].total


@pytest.fixture
def like_an_l4(card):
    """The utilization that leaves what 0.9 leaves on an L4."""
    return round(1 - 2.2 * GiB / card, 4)


@pytest.fixture
def engine(vram, like_an_l4):
    return vram.case("reference.yaml", gpu_memory_utilization=like_an_l4)
