"""One failure, however the log was saved."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.diagnosis.logs import explain_file, explain_stream, explain_text
from harness.errors import BadInput
from harness.units import MiB
from tests.logs.samples import BY_KIND, OOM, OOM_FIGURES, figures, prefixed, traceback

LOG = "Größe: ███\n" + traceback(OOM, "main", "capture_model")
EXPECTED = OOM_FIGURES | {"phase": "capture"}
WORKER = "\x1b_bk;t=1700000000000\x07\x1b[1;36m(Worker_TP1 pid=9)\x1b[0;0m ERROR 01-02 03:04:05 "
CHATTER = f"(Worker_TP0 pid=8) INFO If you run out of memory, wait{'.' * 200}\n"


def fold(text, width):
    lines = text.splitlines()
    return "".join(f"{s[at : at + width]}\n" for s in lines for at in range(0, len(s), width))


def wrap(text, width):
    return "".join(f"{textwrap.fill(line, width)}\n" for line in text.splitlines())


def explain_bytes(data):
    return explain_stream(io.BytesIO(data))


FORMS = {
    "crlf": LOG.replace("\n", "\r\n").encode(),
    "cr": LOG.replace("\n", "\r").encode(),
    "cp1252": LOG.encode("cp1252", "replace"),
    **{name: LOG.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")},
    "appended": f"{'Größe ' * 20}\n".encode() + LOG.partition("\n")[2].encode("utf-16"),
    "utf-32": LOG.encode("utf-32"),
    "gzip": gzip.compress(LOG.encode("utf-16")),
    "gzip members": gzip.compress(LOG[:150].encode()) + gzip.compress(LOG[150:].encode()),
    "bzip2": bz2.compress(LOG.encode()),
    "xz": lzma.compress(LOG.encode()),
    "buildkite": prefixed(WORKER, LOG).encode(),
    "kubernetes": prefixed("2030-01-02T03:04:05.678Z stderr F ", LOG).encode(),
    "compose": prefixed("engine-1  | ", LOG).encode(),
    "highlighted": LOG.replace("out of", "\x1b[01;31m\x1b[Kout of\x1b[m\x1b[K").encode(),
    "bar": LOG.replace("torch.Out", " 10%|#| 1/9\r 20%|##| 2/9\rtorch.Out").encode(),
    "docker": "".join(
        json.dumps({"log": f"{WORKER}{line}\n", "stream": "stderr"}) + "\n"
        for line in LOG.splitlines()
    ).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_form(form):
    failure = explain_bytes(FORMS[form])
    assert figures(failure, EXPECTED) == EXPECTED
    assert (failure.message, failure.line) == (OOM, 7)


@pytest.mark.parametrize("record", [LOG, {"level": "error", "exc_info": LOG}, {"a": {"b": [LOG]}}])
@pytest.mark.parametrize("indent", [None, 2])
def test_traceback_in_a_json_string(record, indent):
    assert figures(explain_text(json.dumps(record, indent=indent)), EXPECTED) == EXPECTED


@pytest.mark.parametrize("cut", [fold, wrap])
@pytest.mark.parametrize("prefix", ["", "[rank1]: ", WORKER])
def test_wrapped_at_any_column(cut, prefix):
    for width in range(20, 140, 3):
        failure = explain_text(prefixed(prefix, cut(LOG, width)))
        assert figures(failure, EXPECTED) == EXPECTED, width


@pytest.mark.parametrize("cut", [fold, wrap])
@pytest.mark.parametrize("width", [60, 80, 120])
def test_a_wrapped_message_is_put_together(cut, width):
    failure = explain_text(cut(prefixed("[rank1]: ", LOG), width))
    assert (failure.message.replace("- ", "-"), failure.rank) == (OOM, 1)


@pytest.mark.parametrize("cut", [fold, wrap])
@pytest.mark.parametrize("width", [40, 57, 80])
def test_wrapping_changes_no_kind(cut, width):
    found = [(explain_text(cut(t, width)).kind, kind, t) for kind in BY_KIND for t in BY_KIND[kind]]
    assert [row for row in found if row[0] != row[1]] == []


@pytest.mark.parametrize(
    ("before", "width"), [(MiB // 2 - 200, 999), (2 * MiB - 16500, 33), (2 * MiB - 150, 999)]
)
def test_a_failure_deep_in_a_long_log(before, width):
    lines = before // len(CHATTER)
    failure = explain_text(CHATTER * lines + fold(LOG, width) + CHATTER * 5000)
    assert figures(failure, EXPECTED) == EXPECTED
    assert failure.line == lines + fold(LOG, width).partition("torch.Out")[0].count("\n") + 1


def test_a_failure_deep_in_one_line():
    filler = "step 1, all is well. " * 60_000
    failure = explain_text(f"{filler}{OOM} {filler}")
    assert figures(failure, OOM_FIGURES) == OOM_FIGURES
    assert "CUDA out of memory" in failure.message
    assert failure.line == 1


def test_cutting_a_long_log_does_not_part_an_error_from_its_retry():
    attempt = f"{OOM}\n{'.' * 500}\nRetrying with a smaller batch\n"
    assert explain_text(attempt * 1500).kind == "not_memory"


def test_pipe(tmp_path):
    (tmp_path / "log").write_bytes(FORMS["gzip"])
    with subprocess.Popen(["cat", tmp_path / "log"], stdout=subprocess.PIPE, bufsize=0) as cat:
        assert explain_stream(cat.stdout).message == OOM


def test_truncated_gzip_is_read_as_far_as_it_goes():
    packed = gzip.compress((LOG + "".join(f"step {n}\n" for n in range(2000))).encode())
    failure = explain_bytes(packed[: len(packed) // 2])
    assert failure.message == OOM
    assert "cut short" in failure.doubt


@pytest.mark.parametrize(
    ("data", "complaint"),
    [(FORMS["gzip"][:10] + b"\xff" * 40, "damaged"), (b"PK\x03\x04rest", "zip archive")],
    ids=["gzip", "zip"],
)
def test_unreadable_content(tmp_path, data, complaint):
    (tmp_path / "job.log").write_bytes(data)
    with pytest.raises(BadInput, match=rf"job\.log is .*{complaint}"):
        explain_file(tmp_path / "job.log")


@pytest.mark.parametrize(("name", "complaint"), [("gone", "No such file"), (".", "directory")])
def test_unreadable_path(tmp_path, name, complaint):
    with pytest.raises(BadInput, match=complaint):
        explain_file(tmp_path / name)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.text() | st.sampled_from(["{", '"', "\\n", "\\ud83d", "[rank1]: ", "\x1b["])))
def test_noise_before_a_failure_does_not_hide_it(noise):
    failure = explain_text("".join(noise) + "\n" + LOG)
    assert figures(failure, EXPECTED) == EXPECTED
    assert failure.model_dump_json()
