"""Writes down where a process's code came from, so that a resumed run can notice an edit."""

import json
import os
import re
import sys
from contextlib import suppress

from .protocol import EVENTS_VARIABLE

#: An installed package counts by its folder, whose list of releases is checked as a whole.
_INSTALLED = re.compile(r".*/(site|dist)-packages(?=/)")


def note() -> None:
    """In a file of its own, since a process that never used a GPU has no events."""
    library, paths = os.path.dirname(os.__file__) + os.sep, set()
    with suppress(Exception):
        for module in list(sys.modules.values()):
            # Not getattr, which would wake a lazy module.
            with suppress(AttributeError, KeyError, TypeError):
                file = os.path.abspath(object.__getattribute__(module, "__dict__")["__file__"])
                if installed := _INSTALLED.match(file):
                    paths.add(installed[0])
                elif not file.startswith(library):
                    paths.add(file)
        paths.update(os.path.abspath(name) for name in sys.argv[:1] if os.path.isfile(name))
        name = os.path.join(os.environ[EVENTS_VARIABLE], f"{os.getpid()}.sources")
        with open(name, "w") as stream:
            stream.write(json.dumps(sorted(paths)))
