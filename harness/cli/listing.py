"""`vram-harness list`"""

import json

from harness.cli import options as o


def command(
    matrix: o.MatrixPath,
    keyword: o.Keyword = None,
    settings: o.SetOptions = None,
    emulate: o.Emulate = None,
    as_json: o.AsJson = False,
) -> None:
    """Check a matrix and show its cases, without running them."""
    from pathlib import Path

    from harness.matrix import load_matrix

    loaded = load_matrix(matrix, settings or ())
    cases = loaded.select(keyword)
    if emulate:
        from harness.emulator import parse_box

        loaded.check_fits(cases, parse_box(emulate, Path.cwd()).count)
    loaded.check_fits((case for case in cases if case.box), 0)
    if as_json:
        print(json.dumps({"cases": [{"id": case.id, "params": case.params} for case in cases]}))
        return
    print(f"{'GPUs':>4}  {'sizes':>7}  case")
    for case in cases:
        sizes = case.graph_sizes
        engine_default = "-" if case.workload.kind == "command" else "default"
        count = engine_default if sizes is None else len(sizes) or "eager"
        print(f"{case.gpus:>4}  {count:>7}  {case.id}")
    print(f"{len(cases)} case{'' if len(cases) == 1 else 's'}")
