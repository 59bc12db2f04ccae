"""Makes the C calls that a test writes to its input, one JSON line each, and prints the results."""

import ctypes
import json
import os
import sys
import threading

# The emulated libraries are preloaded, so the process itself has all their symbols.
everything = ctypes.CDLL(None)


def convert(argument):
    """`...` is an output, text is bytes, and a list is a struct of words, passed by value."""
    if argument == "...":
        return ctypes.pointer((ctypes.c_uint64 * 16)())
    if isinstance(argument, str):
        return argument.encode("latin-1")
    if isinstance(argument, dict):
        return ctypes.pointer((ctypes.c_uint64 * 16)(*argument["pointer"]))
    if isinstance(argument, list):
        fields = [("words", ctypes.c_uint64 * len(argument))]
        return type("Struct", (ctypes.Structure,), {"_fields_": fields})(tuple(argument))
    return ctypes.c_uint64(argument)


def call(name, arguments):
    if name == "fork":
        # The child takes over the conversation; the parent leaves, or waits for it.
        if child := os.fork():
            if arguments == [True]:
                os.waitpid(child, 0)
            os._exit(0)
        print("[0, []]", flush=True)
        return
    values = [convert(argument) for argument in arguments]
    status = getattr(everything, name)(*values)
    outputs = [list(v.contents) for v, a in zip(values, arguments, strict=True) if a == "..."]
    print(json.dumps([status, outputs]), flush=True)


for line in sys.stdin:
    name, arguments, in_thread = json.loads(line)
    if in_thread:
        thread = threading.Thread(target=call, args=(name, arguments))
        thread.start()
        thread.join()
    else:
        call(name, arguments)
