"""Runs one rank. For several, start one process each with torchrun's variables."""

import signal

from .settings import parse_settings
from .worker import run

EXIT_GRACE_SECONDS = 20


def main() -> None:
    settings = parse_settings()
    try:
        run(settings)
    except BaseException:
        # On the way out NCCL can wait for ever on peers that are still inside a collective.
        signal.alarm(EXIT_GRACE_SECONDS)
        raise


if __name__ == "__main__":
    main()
