"""`init --from`, on command lines as people paste them."""

import pytest
from typer.testing import CliRunner

from harness import load_matrix
from harness.cli import app
from harness.deployment.model import Omission
from harness.deployment.reading import read_command_line
from harness.errors import BadInput
from tests.support import write

SECRET = "hunter2hunter2"
PRODUCTION = rf"""
    $ export HF_TOKEN={SECRET} TP=2
    CUDA_VISIBLE_DEVICES=0,1 PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True VLLM_X='{{a}}' \
    VLLM_API_KEY={SECRET} nohup python3 -m vllm.entrypoints.openai.api_server \
        --model Qwen/Qwen3-8B --served-model-name chat chat-v2 \
        -tp $TP --max_model_len=32k --gpu-memory-utilization .85 --max-num-batched-tokens 8K \
        --no-enable-prefix-caching --kv-cache-memory-bytes 4G --long-prefill-token-threshold 512 \
        -cc '{{"cudagraph_mode": "PIECEWISE"}}' -cc.pass_config.fuse_norm_quant=false \
        --additional-config '{{"store": {{"password": "{SECRET}", "size": 3}}}}' \
        --api-key {SECRET} --port "$PORT" --revision v2 > log 2>&1 &
    curl -H 'Authorization: {SECRET}' localhost
"""


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def init(text, file="matrix.yaml"):
        done = CliRunner().invoke(app, ["init", file, "--from", "-"], text, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    return init


def test_a_production_command_line_becomes_a_matrix_of_cards(init, tmp_path):
    printed, written = init(PRODUCTION), (tmp_path / "matrix.yaml").read_text()
    cases = load_matrix("matrix.yaml").cases
    assert [case.box for case in cases] == ["2xL4", "2xL40S", "2xH100"]
    assert cases[0].params == {
        "box": "2xL4",
        "model": "Qwen/Qwen3-8B",
        "tp": 2,
        "gpu_memory_utilization": 0.85,
        "max_model_len": 32_000,
        "max_num_batched_tokens": 8192,
        "engine_args.enable_prefix_caching": False,
        "engine_args.kv_cache_memory_bytes": 4 << 30,
        "engine_args.long_prefill_token_threshold": 512,
        "engine_args.compilation_config": {
            "cudagraph_mode": "PIECEWISE",
            "pass_config": {"fuse_norm_quant": False},
        },
        "engine_args.additional_config": {"store": {"size": 3}},
    }
    workload = cases[0].resolve("python", tmp_path, None)
    assert (workload.kind, workload.mode) == ("vllm", "server")
    assert workload.env == {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True", "VLLM_X": "{a}"}
    assert SECRET not in printed + written
    left_out = "HF_TOKEN VLLM_API_KEY CUDA_VISIBLE_DEVICES --api-key --port --served-model-name"
    for name in [*left_out.split(), "--revision", "--additional-config.store.password", "curl"]:
        assert name in printed
        assert name in written


@pytest.mark.parametrize(
    ("text", "params"),
    [
        ("vllm serve a/b --enforce-eager", {"cuda_graph_sizes": "eager"}),
        ("vllm serve --port 80 --enforce-eager a/b", {"cuda_graph_sizes": "eager"}),
        ("vllm serve a/b --cudagraph-capture-sizes 8 1", {"cuda_graph_sizes": [1, 8]}),
        (
            "vllm serve a/b \\ --tensor-parallel 4 \\  \r\n -pp=2\n  -dp 2",
            {"tp": 4, "pp": 2, "dp": 2},
        ),
        (
            "uv run vllm serve a/b -ep --dtype half # x",
            {"expert_parallel": True, "dtype": "float16"},
        ),
        ("vllm serve a/b --max-model-len auto", {"engine_args.max_model_len": -1}),
        ("vllm serve a/b --max-model-len -1 --seed -1", {"engine_args.max_model_len": -1}),
        (
            "vllm serve a/b --hf-overrides.num_key_value_heads 2",
            {"engine_args.hf_overrides": {"num_key_value_heads": 2}},
        ),
        ("vllm serve a/b --no-enforce-eager", {"engine_args.enforce_eager": False}),
        (
            "vllm serve a/b --trust-remote --quant fp8 --stop '<eos>'",
            {
                "engine_args.trust_remote_code": True,
                "engine_args.quantization": "fp8",
                "engine_args.stop": "<eos>",
            },
        ),
        ("vllm serve a/b -O3", {"engine_args.optimization_level": 3}),
        ("vllm serve a/b --new-flag x y", {"engine_args.new_flag": ["x", "y"]}),
        (
            "vllm serve a/b -cc.ops+ a,b -cc.ops+ c",
            {"engine_args.compilation_config": {"ops": [*"abc"]}},
        ),
        ("X='-tp 2'; vllm serve ${M:-a/b} $X --api-key $(cat my key)", {"tp": 2}),
        ('["vllm", "serve", "a/b", "--max-num-seqs", 8]', {"max_num_seqs": 8}),
    ],
)
def test_the_forms_of_flags(text, params):
    assert read_command_line(text).params == {"model": "a/b", **params}


@pytest.mark.parametrize(
    "text",
    [
        "vllm serve a/b \\\n# --enforce-eager \\\n -tp 2",
        "vllm serve a/b \\\n # note\n # --enforce-eager \\\n -tp 2 \\\n # end\ncurl -s x",
        "vllm serve a/b # note \\\n -tp 2",
        "vllm serve a/b `# note` \\\n -tp 2",
        "$ vllm serve \\\r\n> a/b \\\r\n> -tp=2\r\n",
        "vllm serve a/b > -tp=2",
        "vllm serve a/b -tp 2 \\\n> server.log 2>&1 </dev/null",
        "vllm serve a/b --port <PORT> -tp=2 --api-key <your key>",
        "```bash\nvllm serve a/b -tp 2\n```",
        "\ufeffTP=2\n!vllm serve a/b -tp $TP",
        'CMD ["vllm", "serve", \\\n "a/b", "-tp", "2"]',
        'A=""; A+=" -tp 2"; vllm serve a/b $A',
        ': "${TP:=2}"; vllm serve a/b -tp ${TP:-4}',
        "TP=; vllm serve a/b -tp ${TP:-2}",
        "TP=4; unset TP; vllm serve a/b -tp ${TP:-2}",
        "docker run -eTP=2 vllm/vllm-openai a/b -tp $TP",
        "if [ -d x ]; then TP=2; vllm serve a/b -tp $TP; fi",
        "if [ -d x ]; then P=1; fi; TP=2; vllm serve a/b -tp $TP --port $P",
    ],
)
def test_no_flag_is_lost_to_what_is_pasted_around_it(text):
    assert read_command_line(text).params == {"model": "a/b", "tp": 2}


def test_a_variable_that_only_one_branch_sets_is_named_and_left_out():
    found = read_command_line("if [ $X ]; then export VLLM_X=1; fi; vllm serve a/b")
    assert (found.env, found.omitted[Omission.NOT_REPRODUCED]) == ({}, ["VLLM_X"])


def test_prefill_context_parallelism_takes_gpus_of_its_own(init):
    init("vllm serve a/b -tp 2 -pcp 2 -dcp 2")
    case = load_matrix("matrix.yaml").cases[0]
    assert (case.box, case.gpus) == ("4xL40S", 4)


def test_a_drafts_path_starts_at_the_matrix(init, tmp_path):
    write(tmp_path / "eagle" / "config.json", "{}")
    init("vllm serve a/b -sc.model eagle -sc.method eagle", "deep/v.yaml")
    init("sglang serve a/b --speculative-draft-model eagle", "deep/s.yaml")
    vllm, sglang = (load_matrix(f"deep/{name}.yaml").cases[0].params for name in "vs")
    assert vllm["engine_args.speculative_config"] == {"model": "./../eagle", "method": "eagle"}
    assert sglang["engine_args.speculative_draft_model_path"] == "./../eagle"


def test_a_containers_image_names_the_release():
    found = read_command_line(
        f"docker run --gpus all -e VLLM_USE_V1=1 --env HF_TOKEN={SECRET} -p 80:80 "
        "vllm/vllm-openai:v0.11.0 --model a/b"
    )
    assert (found.requirement, found.env) == ("vllm==0.11.0", {"VLLM_USE_V1": "1"})
    assert SECRET not in repr(found)


def test_a_shell_inside_a_container_is_looked_into():
    found = read_command_line(
        "docker run --entrypoint bash -e N=2 vllm/vllm-openai:v0.11.0 -lc 'vllm serve a/b -tp $N'"
    )
    assert (found.requirement, found.params) == ("vllm==0.11.0", {"model": "a/b", "tp": 2})


SGLANG = rf"""
    TAG=v1.0.1-cu130
    docker run --gpus all --shm-size 32g -p 30000:30000 -v ~/.cache:/root/.cache \
        --env "HF_TOKEN={SECRET}" -e SGLANG_ENABLE_JIT_DEEPGEMM=0 -e SGLANG_HOST_IP=10.0.0.2 \
        lmsysorg/sglang:$TAG \
        python3 -m sglang.launch_server --model Qwen/Qwen3-30B-A3B --host 0.0.0.0 --port $PORT \
        --tp 4 --dp-size=2 --enable-dp-attention --ep 4 --mem-frac .8 --context-length 32Ki \
        --max-running-requests 64 --chunked-prefill-size 4096 --cuda-graph-max-bs 32 \
        --json-model-override-args '{{"rope_theta": 5}}' --trust-remote --admin-api-key {SECRET}
"""


def test_sglangs_command_line_becomes_a_matrix_of_cards(init, tmp_path):
    printed, written = init(SGLANG), (tmp_path / "matrix.yaml").read_text()
    cases = load_matrix("matrix.yaml").cases
    assert [case.box for case in cases] == ["4xL40S", "4xH100", "4xH200"]
    assert cases[0].params == {
        "box": "4xL40S",
        "model": "Qwen/Qwen3-30B-A3B",
        "tp": 4,
        "gpu_memory_utilization": 0.8,
        "max_model_len": 32_768,
        "max_num_seqs": 64,
        "max_num_batched_tokens": 4096,
        "engine_args.attn_dp_size": 2,
        "engine_args.ep_size": 4,
        "engine_args.cuda_graph_max_bs_decode": 32,
        "engine_args.json_model_override_args": {"rope_theta": 5},
        "engine_args.trust_remote_code": True,
    }
    workload = cases[0].resolve("python", tmp_path, None)
    assert (workload.kind, workload.mode) == ("sglang", "server")
    assert workload.requires == ["sglang==1.0.1"]
    assert workload.env == {"SGLANG_ENABLE_JIT_DEEPGEMM": "0"}
    assert SECRET not in printed + written
    for name in ("HF_TOKEN", "SGLANG_HOST_IP", "--admin-api-key", "--port", "--cuda-graph-max-bs"):
        assert name in printed


@pytest.mark.parametrize(
    ("text", "params"),
    [
        ("sglang serve a/b --disable-cuda-graph", {"cuda_graph_sizes": "eager"}),
        ("sglang serve --model-path=a/b --tensor-parallel-size 2 --dp 2", {"tp": 2, "dp": 2}),
        ("sglang serve a/b --pp 2 --context-len 32k", {"pp": 2, "max_model_len": 32_000}),
        ("sglang serve a/b --chunked-prefill-size -1", {"engine_args.chunked_prefill_size": -1}),
        ("sglang serve a/b --cuda-graph-bs 1 8", {"engine_args.cuda_graph_bs_decode": [1, 8]}),
        ("uvx sglang@0.4.9 serve a/b --cuda-graph-bs 8", {"engine_args.cuda_graph_bs": 8}),
        ("python -m sglang_router.launch_server --model a/b --router-policy random", {}),
        ('["sh", "-c", "cd /app && sglang serve a/b --dtype half"]', {"dtype": "float16"}),
        ("sglang serve --config serve.yaml --tp 2", {"tp": 2, "cuda_graph_sizes": "eager"}),
    ],
)
def test_the_forms_of_sglangs_flags(text, params, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "serve.yaml", "{model-path: a/b, tp-size: 8, disable-cuda-graph: true}")
    assert read_command_line(text).params == {"model": "a/b", **params}


def test_a_config_file_is_read_and_a_models_path_starts_at_the_matrix(init, tmp_path):
    write(tmp_path / "llm" / "config.json", "{}")
    write(
        tmp_path / "serve.yaml", f"{{model: llm, max-num-seqs: 4, dtype: half, api-key: {SECRET}}}"
    )
    init("vllm serve --config serve.yaml --max-num-seqs 9", "deep/m.yaml")
    params = load_matrix("deep/m.yaml").cases[0].params
    assert (params["model"], params["max_num_seqs"], params["dtype"]) == ("./../llm", 9, "float16")
    assert "does not exist; give its hub id" in " ".join(init("vllm serve /srv/llm").split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sglang serve --tp 2", "names no model. Write one after `sglang serve`"),
        ("sglang serve a/b --context-length 32K", "--context-length: "),
        ("sglang serve a/b --mem-fraction-static 85", "--mem-fraction-static: '85'"),
        ("sglang serve a/b --tp 4 --dp 8 --enable-dp-attention", "must divide --tp-size 4"),
        ("sglang serve a/b --max 4", "could be --max-running-requests or"),
        ("sglang serve a/b; vllm serve a/b", "found 2"),
        ("", "found none"),
        ("vllm serve a/b --kv-cache-dtype \u201cfp8\u201d", "curly quotes"),
        ("vllm serve a/b --hf-overrides=\u2018{\u201ca\u201d: 1}\u2019", "curly quotes"),
        ("VLLM_X=\u201c1\u201d vllm serve a/b", "curly quotes"),
        ("vllm serve a/b -tp <N> --enforce-eager", r"is <\.\.\.>"),
        ('vllm serve a/b --new-switch "$@"', r"is \$@"),
        ("if [ $BIG ]; then TP=8; else TP=2; fi; vllm serve a/b -tp $TP", r"is \$TP"),
        ("case $1 in big) TP=8;; esac; vllm serve a/b -tp ${TP:-1}", r"is \$TP"),
        ("for TP in 2 4; do vllm serve a/b -tp ${TP:-1}; done", r"is \$TP"),
        ('A=; [ $E ] && A="$A --enforce-eager"; vllm serve a/b $A', r"followed by \$A"),
        ("vllm serve a/b; vllm serve c/d", "found 2"),
        ("vllm serve --port 80", "names no model"),
        ("vllm serve $MODEL", r"the model is \$MODEL"),
        ("vllm serve a/b --port 80 $EXTRA", r"followed by \$EXTRA"),
        (f"KEY={SECRET} vllm serve a/b --kv-cache-dtype $KEY", r"is \$KEY"),
        (f"vllm serve https://me:{SECRET}@host/m", "holds a secret"),
        (f"vllm serve a/b --api-key '{SECRET}", "has no end"),
        ("vllm serve a/b --hf-overrides {a:1}", "is not JSON"),
        ("vllm serve a/b --gpu-memory-utilization 90", "--gpu-memory-utilization: '90'"),
        ("vllm serve a/b -tp --port 80", "--tensor-parallel-size has no value"),
        ("vllm serve a/b --max-num 4", "could be --max-num-seqs or"),
        ("vllm serve a/b --config none.yaml", "is not here"),
    ],
)
def test_what_cannot_be_read_is_refused(text, message):
    with pytest.raises(BadInput, match=message) as error:
        read_command_line(text)
    assert SECRET not in str(error.value)


def test_a_systemd_unit_keeps_its_variables():
    unit = '[Service]\nEnvironment="VLLM_A=1" NCCL_B=2\nExecStart=/usr/bin/vllm serve tiny\n'
    assert read_command_line(unit).env == {"VLLM_A": "1", "NCCL_B": "2"}
