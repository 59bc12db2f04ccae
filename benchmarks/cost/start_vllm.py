"""Starts vLLM with its default graphs. The time counts from the start of the interpreter."""

import os
import sys
import time

import psutil
import vllm

if __name__ == "__main__":
    engine = vllm.LLM(
        sys.argv[1], load_format="dummy", skip_tokenizer_init=True, max_model_len=8192
    )
    own = psutil.Process()
    with open("/proc/self/stat") as stat:
        born = int(stat.read().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
    seconds = time.clock_gettime(time.CLOCK_BOOTTIME) - born
    print("measured", seconds, *(process.pid for process in [own, *own.children(recursive=True)]))
