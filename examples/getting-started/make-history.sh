#!/bin/sh
# Tags the current commit v1.0 and adds four commits to serve.py. One of them costs memory.
set -eu

change() {
    sed -i "$2" serve.py
    git commit --quiet --message "$1" serve.py
}

git tag v1.0
change "Capture a graph for 32 too" 's/(64, 8, 1)/(64, 32, 8, 1)/'
change "Keep logits in float32" 's/dtype=torch.bfloat16/dtype=torch.float32/'
change "Rename head to lm_head" 's/\bhead\b/lm_head/'
change "Replay the largest graph" 's/graphs\[1\]/graphs[64]/'
