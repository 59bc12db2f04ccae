"""toy_load.py PORT CONCURRENCY TOKENS [careless]"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

port, concurrency, tokens = map(int, sys.argv[1:4])
print("load", os.environ["VRAM_ROUND"])
with ThreadPoolExecutor(concurrency) as threads:
    url = f"http://127.0.0.1:{port}/{tokens}/{concurrency}"
    answers = [threads.submit(urlopen, url) for _ in range(concurrency)]
errors = [error for answer in answers if (error := answer.exception())]
if errors and "careless" not in sys.argv:
    sys.exit(f"{len(errors)} failed with {errors[0]}")
