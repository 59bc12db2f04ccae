"""What a server's parent agrees on with the node, in the hold folder, and with the load."""

#: Tells the load which round it is, from 1.
ROUND_NUMBER_VARIABLE = "VRAM_ROUND"
#: The node makes this before it ends a launch whose time is up.
TIMED_OUT_FILE = "timed-out"
#: After the launched process's name. JSON: the `pid` and `code` of a server that a signal killed.
KILLED_SUFFIX = ".killed"
