workload: {kind: command, run: [ "{python}", "{checkout}/model.py"]}
emulate: 1xL4
