"""What the user sees of an error."""

import sys
import traceback

from harness.errors import ExitCode, HarnessError


def complain(error: Exception) -> ExitCode:
    """Prints it. Left to Python, a bug of ours would exit 1, which CI takes for a finding."""
    if isinstance(error, HarnessError):
        from harness.report.terminal import console, text

        console(stderr=True).print(text(f"error: {error}", "red"), soft_wrap=True)
        return error.exit_code
    traceback.print_exception(error)
    print("error: this is a bug in vram-harness. Please report the lines above.", file=sys.stderr)
    return ExitCode.INTERNAL_ERROR
