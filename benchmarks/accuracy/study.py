"""Runs stock vLLM and SGLang on emulated cards, and sets their figures beside published ones.

It runs each row that has no figures, or whose card or settings have changed since. A row's figures
go into measured.jsonl and the manual as it finishes, so the study can be stopped and taken up
again. The exit code is 1 if a chosen row misses a target.
"""

import argparse
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.accuracy.launch import measure
from benchmarks.accuracy.rows import Row, measured, published, store
from benchmarks.accuracy.tables import PAGE, misses, page


def write_page() -> None:
    PAGE.write_text(page(published(), measured()), encoding="utf-8")


def matching(rows: list[Row], texts: list[str]) -> list[Row]:
    """A whole label picks that row alone, although longer labels may start with it."""
    whole = {row.label for row in rows}.intersection(texts)
    parts = set(texts) - whole
    return [row for row in rows if row.label in whole or any(part in row.label for part in parts)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", action="append", help="a row's label, or a part of some; repeats")
    parser.add_argument("--again", action="store_true", help="also run rows that are up to date")
    parser.add_argument("--page", action="store_true", help="only write the manual's tables")
    parser.add_argument("--out", type=Path, default=Path("vram-runs/accuracy"), help="for logs")
    options = parser.parse_args()
    write_page()
    if options.page:
        return 0

    rows = [row for row in published() if not row.not_run]
    chosen = matching(rows, options.k or [""])
    if not chosen:
        parser.error(f"-k matches no row that can run. A label reads like {rows[0].label!r}")
    short = False
    for row in chosen:
        if options.again or not row.is_current(measured().get(row.label, {})):
            record = measure(row, options.out / re.sub(r"[^\w.]+", "-", row.label))
            for twin in (each for each in rows if each.start == row.start):
                store(record | {"row": twin.label})
            write_page()
        missed = misses(row, measured()[row.label])
        print(f"{row.label}: {'misses ' + ', '.join(missed) if missed else 'meets every target'}")
        short |= bool(missed)
    return short


if __name__ == "__main__":
    sys.exit(main())
