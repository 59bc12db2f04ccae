import json
import pickle
import sys

import pytest

from harness.results.folder import RunFolder
from harness.results.redaction import Censor, Secrets
from tests.buildkite.builds import result, saved
from tests.support import harness_json, log_of, torch_script

SECRET = "hf_Zq9\\x\"é'Kt41vB"


def through(censor, name, *chunks):
    return b"".join(censor.feed(name, chunk) for chunk in chunks) + censor.rest().get(name, b"")


@pytest.mark.slow
def test_a_workload_that_prints_and_raises_a_secret_leaves_none_behind(tmp_path):
    body = """
    mib(1)
    print(dict(os.environ))
    for letter in os.environ["HF_TOKEN"]:
        print(letter, end="", flush=True)
        time.sleep(0.04)
    raise RuntimeError("refused " + os.environ["HF_TOKEN"])
    """
    command = ["--emulate", "1xL4", "--", sys.executable, torch_script(tmp_path / "job.py", body)]
    env = {"HF_TOKEN": SECRET, "INDEX": "https://me:Pw7uuT3x@example.com/simple"}
    run = harness_json("record", "--out", "run", *command, cwd=tmp_path, code=1, **env)

    [case] = run["cases"]
    assert "refused [REDACTED]" in case["failure"]["message"] and case["ranks"]
    assert "https://me:[REDACTED]@example.com" in log_of(run, case, "command")
    for file in (file for file in (tmp_path / "run").rglob("*") if file.is_file()):
        assert not [s for s in (b"hf_Zq9", b"Kt41vB", b"Pw7uuT3x") if s in file.read_bytes()], file


def test_wherever_chunks_end_the_result_is_the_same():
    secrets = Secrets({"A_TOKEN": "abcabcX", "B_TOKEN": "abcabcXYa", "C_TOKEN": SECRET})
    data = f"abcabcabcX abcabcXYa{SECRET}abcabcXY abca".encode()
    masked = b"abc[REDACTED] [REDACTED][REDACTED][REDACTED]Y abca"
    for first in range(len(data)):
        for second in range(first, len(data)):
            chunks = data[:first], data[first:second], data[second:]
            assert through(Censor(secrets), "a.log", *chunks) == masked
    assert Censor(secrets).feed("a.log", b"ready\n") == b"ready\n"


def test_events_and_snapshots_stay_readable():
    censor = Censor(Secrets({"PASSWORD": "1048576", "DB_PASS": "capture", "A_TOKEN": SECRET}))
    event = {"phase": "capture", "size": 1048576, "text": f"1048576 capture {SECRET!r}"}
    line = json.dumps(event).encode() + b"\n"
    masked = json.loads(through(censor, "a.jsonl", line[:30], line[30:]))
    assert masked == event | {"text": "[REDACTED] [REDACTED] '[REDACTED]'"}
    assert set(pickle.loads(through(censor, "a.pickle", pickle.dumps([SECRET])))[0]) == {"*"}


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [
        *((name, True) for name in ("AWS_SECRET_ACCESS_KEY", "WANDB_API_KEY", "PGPASSWORD")),
        *((name, True) for name in ("BUILDKITE_AGENT_ACCESS_TOKEN", "npm_token", "LICENCE_1")),
        *((name, False) for name in ("MAX_NUM_BATCHED_TOKENS", "TOKENIZERS_PARALLELISM", "PWD")),
        *((name, False) for name in ("BUILDKITE_STEP_KEY", "HF_TOKEN_PATH", "GIT_AUTHOR_NAME")),
    ],
)
def test_which_names_are_secret(name, is_secret, monkeypatch):
    monkeypatch.setenv("VRAM_HARNESS_REDACTED_VARS", "OTHER, LICENCE_*")
    assert (Secrets({name: "its-value"}).in_text("its-value") != "its-value") == is_secret


def test_parameters_folder_names_and_build_logs_are_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "s3cr3tvalue")
    folder = saved(tmp_path, [result("a").model_copy(update={"params": {"t": "s3cr3tvalue"}})])
    log = folder.start_case("build s3cr3tvalue", probe=True) / "logs/build.log"
    folder.append(log, b"got s3cr3tvalue")
    folder.finish(folder.run.cases)
    assert RunFolder.open(tmp_path).run.cases[0].params == {"t": "[REDACTED]"}
    assert log.read_bytes() == b"got [REDACTED]" and "s3cr3t" not in str(log)
