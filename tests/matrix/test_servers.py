"""What a matrix may say about servers and their load."""

import json

import pytest

from harness.workloads import vllm

READY = "ready: 'http://localhost:{port}/up'"
COMMAND = "workload:\n  kind: command\n  run: serve\n"
VLLM = "params: {model: tiny}\nworkload:\n  kind: vllm\n"
SERVER = VLLM + "  mode: server\n"

MISTAKES = [
    (COMMAND + "  load: bench", 4, "a server needs `ready`"),
    (COMMAND + "  mode: server", 4, "a server needs `ready`"),
    (COMMAND + f"  mode: offline\n  {READY}", 4, "makes the command a server"),
    (COMMAND + "  ready: localhost:8000", 1, "not a plain HTTP URL"),
    (COMMAND + "  ready: http://localhost:port", 1, "not a plain HTTP URL"),
    (COMMAND + "  ready: http://gpu7.invalid/up", 1, "write 127.0.0.1 for gpu7.invalid"),
    (COMMAND + "  ready: 'http://localhost:{prot}'", 4, "Did you mean 'port'?"),
    (COMMAND + "  cwd: '{port}'", 1, "too late"),
    (COMMAND + f"  {READY}\n  load: bench\nparams: {{rounds: 0}}", 6, "the least is 1"),
    (VLLM + "  mode: online", 4, "'online' is not known"),
    (VLLM + f"  {READY}", 4, "write `mode: server`"),
    (VLLM + "  load: bench", 4, "add `mode: server`"),
    (VLLM + "matrix: {sleep: 3}", 4, "1 or 2"),
    (VLLM + "matrix: {temperature: -1}", 4, "from 0 up"),
    (VLLM + "matrix: {sleep: 1, engine_args.enable_sleep_mode: false}", 4, "needs sleep mode"),
    (VLLM + "matrix: {output_len: 64, max_model_len: 64}", 4, "do not fit in max_model_len=64"),
    (SERVER.replace("vllm", "reference"), 4, "reference has no server"),
    (SERVER + "matrix: {restarts: 1}", 5, "cannot restart"),
    (SERVER + "matrix: {engine_args.port: 8000}", 5, "Remove engine_args.port"),
    (SERVER + "  load: bench\nmatrix: {concurrency: 8}", 6, "Pass it on as {concurrency}"),
    (SERVER + "  load: bench\nmatrix: {instances: 2}", 6, "one instance only"),
]


@pytest.mark.parametrize(("text", "line", "advice"), MISTAKES)
def test_a_combination_that_makes_no_sense_is_refused(refusal, text, line, advice):
    message = refusal(text)
    assert message.startswith(f"m.yaml:{line}:") and advice in message, message


def test_rounds_and_port_stay_a_commands_own_where_it_has_no_load(load, tmp_path):
    text = "workload: {kind: command, run: 'job {rounds} {port}'}\nparams: {rounds: all, port: 80}"
    [case] = load(text).cases
    assert case.resolve("python", tmp_path, None).run == ["job", "all", "80"]


def test_a_load_receives_rounds_and_only_the_parameters_that_it_names(load):
    [case] = load(SERVER + "  load: bench {concurrency}", "concurrency=2", "rounds=3").cases
    received = [name for name in ("rounds", "concurrency", "output_len") if case.receives(name)]
    assert received == ["rounds", "concurrency"]


@pytest.mark.parametrize(
    ("settings", "prompts", "concurrency"),
    [([], 4, 4), (["concurrency=64"], 64, 64), (["concurrency=3", "num_prompts=9", "dp=2"], 5, 2)],
)
def test_replicas_share_enough_prompts_to_reach_the_concurrency(
    load, settings, prompts, concurrency
):
    [case] = load(VLLM, *settings).cases
    requests = json.loads(vllm.processes(case, case.workload, "python")[0].argv[3])["requests"]
    assert (requests["num_prompts"], requests["concurrency"]) == (prompts, concurrency)
