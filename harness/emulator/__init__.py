"""An emulated CUDA driver, on which stock PyTorch allocates for real and kernels do nothing."""

from harness.emulator.box import EmulatedBox
from harness.emulator.calls import REPORT_VARIABLE, unknown_calls
from harness.emulator.ledger import Account, Category, Ledger
from harness.emulator.spec import BoxSpec, parse_box

__all__ = [
    "REPORT_VARIABLE",
    "Account",
    "BoxSpec",
    "Category",
    "EmulatedBox",
    "Ledger",
    "parse_box",
    "unknown_calls",
]
