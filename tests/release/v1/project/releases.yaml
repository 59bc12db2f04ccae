workload: {kind: command, run: "{python} pretend.py 2 10", requires: ["engine=={version}"]}
params: {version: "1.0"}
emulate: 1xL4
