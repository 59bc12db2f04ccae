"""Exit codes, and the errors that a command prints as a message instead of a traceback."""

import errno
from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    #: An unexpected status, a broken budget or a regression.
    FINDING = 1
    BAD_INPUT = 2
    #: A dirty GPU, a broken driver, Ray down: the only code that is worth a retry.
    MACHINE_FAULT = 3
    INCONCLUSIVE = 4
    #: A bug in the harness itself.
    INTERNAL_ERROR = 5
    INTERRUPTED = 130


class HarnessError(Exception):
    """The message names the cause and, where there is one, the fix."""

    exit_code: ExitCode


class BadInput(HarnessError):
    """A mistake in a file or an argument. Exit 2."""

    exit_code = ExitCode.BAD_INPUT


class MachineFault(HarnessError):
    """The machine failed, so a retry may work. Exit 3."""

    exit_code = ExitCode.MACHINE_FAULT


def cannot_write(what: str, error: OSError) -> HarnessError:
    """For a place that the user named: a full disk is the machine's fault, a wrong path theirs."""
    kind = MachineFault if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO) else BadInput
    return kind(f"cannot write {what}: {error.strerror}")
