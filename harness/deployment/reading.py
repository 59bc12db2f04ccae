"""Finds the engine in pasted text, and has its module read the rest."""

import re

from harness.deployment import sglang, shell, vllm
from harness.deployment.model import Deployment, Omission, holds_secret
from harness.deployment.variables import public, variables_at
from harness.errors import BadInput

#: Each has `arguments_start`, `read`, `IMAGE` and `VARIABLES`.
_ENGINES = {"vllm": vllm, "sglang": sglang}
_LIBRARIES = ("PYTORCH_", "TORCH", "NCCL_", "CUBLAS_", "CUDA_", "FLASHINFER_")
#: Variables that belong to one machine.
_LOCAL = re.compile(
    r"_(VISIBLE_DEVICES|DEVICE_ORDER|HOST|IP|PORT|ROOT|DIR|PATH|HOME|URL|SERVER|USAGE|TRACK|LOGGING|"
    r"DEBUG|IFNAME|IB|DP_(RANK|SIZE)|USE_MODELSCOPE)(_|$)"
)
#: Before the engine, these only start it.
_PLAIN = re.compile(r"[$%]|export|env|exec|nohup|sudo|time|(.*/)?python[\d.]*")


def read_command_line(text: str) -> Deployment:
    """Raises `BadInput`, whose message quotes no value that may be a secret."""
    commands = shell.commands(text)
    found = [
        (kind, words, start)
        for words in commands
        for kind, engine in _ENGINES.items()
        if (start := engine.arguments_start(words)) is not None
    ]
    # An image that is given no arguments only holds the shell that starts the server.
    found = [(kind, words, start) for kind, words, start in found if words[start:]] or found
    if len(found) != 1:
        raise BadInput(
            f"--from: expected one server's command line, and found {len(found) or 'none'}. Give "
            'it in quotes, as in --from "vllm serve Qwen/Qwen3-8B --max-model-len 32k" or '
            '--from "sglang serve Qwen/Qwen3-8B".'
        )
    [(kind, own, start)] = found
    engine = _ENGINES[kind]
    kept = engine.VARIABLES + _LIBRARIES
    earlier = commands[: next(n for n, words in enumerate(commands) if words is own)]
    before = [word for words in (*earlier, own[:start]) for word in words]
    variables = variables_at(earlier, own[:start])
    known = public(variables)
    arguments = [part for word in own[start:] for part in _expanded(word, known)]
    release = _release([shell.expand(word, known) for word in before], kind, engine.IMAGE)
    shell.check_quotes([*arguments, *(v for n, v in known.items() if n.startswith(kept))])
    deployment: Deployment = engine.read(arguments, release)

    for name, value in variables.items():
        if name not in known:
            deployment.omit(name, Omission.SECRET)
        elif not name.startswith(kept) or _LOCAL.search(name):
            if not re.search(rf"\$\{{?{name}\b", text):  # Else it was filled in.
                deployment.omit(name, Omission.NO_EFFECT)
        elif shell.unexpanded(value):
            deployment.omit(name, Omission.NOT_REPRODUCED)
        else:
            deployment.env[name] = value
    for words in commands:
        rest = (w for w in words if not _PLAIN.fullmatch(w) and not shell.ASSIGNMENT.fullmatch(w))
        program = next(rest, "")
        if words is not own and program:
            deployment.omit(_named(program), Omission.SURROUNDINGS)
        elif words is own and not re.search(f"-m|{deployment.kind}", program):
            deployment.omit(f"{_named(program)} and its options", Omission.SURROUNDINGS)
    if any(re.match(r"--env-file|EnvironmentFile=|source$|\.$", word) for word in before):
        deployment.cautions.append("Variables that come from a file were not read.")
    return deployment


def _release(words: list[str], package: str, image: re.Pattern[str]) -> str | None:
    """From a pin or an image's tag, of which the last counts."""
    pin = re.compile(rf"\b{package}(?:\[[\w,]*\])?(?:==|@)(?P<release>\d[\w.]*)")
    named = (pin.search(word) or image.fullmatch(word) for word in reversed(words))
    return next((match["release"] for match in named if match and match["release"]), None)


def _expanded(word: str, variables: dict[str, str]) -> list[str]:
    """A variable may hold several flags, or none."""
    value = shell.expand(word, variables)
    if (
        value != word
        and (not value.strip() or value.lstrip().startswith("-"))
        and word.startswith("$")
    ):
        return [part for words in shell.commands(value) for part in words]
    return [value]


def _named(program: str) -> str:
    plain = re.fullmatch(r"[\w./-]{1,40}", program) and not holds_secret("program", program)
    return program if plain else "a command"
