"""The pytest plugin. Until a matrix, the marker or the fixture is used, it starts nothing.

pytest imports this module in every project where the harness is installed, so it imports
nothing of the harness until then. The project may have a `harness` of its own.
"""

from __future__ import annotations

import fnmatch
import os
import secrets
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from vram_harness import other_harness, suite

if TYPE_CHECKING:
    from harness.pytest_plugin.fixture import Vram

#: The folder in which this invocation's processes meet, and the id of the one that leads.
MEETING = pytest.StashKey[tuple[str, int]]()
#: A property of a test's report. It makes the exit code 3, which tells CI to retry.
MACHINE_FAULT = "vram_machine_fault"
#: Another, for a bug in the harness. It makes the exit code 5.
INTERNAL_ERROR = "vram_internal_error"
#: Another: the case was held against the baseline. If none was, the exit code is 4.
COMPARED = "vram_compared"
#: Another: the baseline lacks the case.
UNCOMPARED = "vram_uncompared"
#: Another: the emulator could not run the case. Unless a test failed, the exit code is 4.
INCONCLUSIVE = "vram_inconclusive"

_OPTIONS: dict[str, dict[str, Any]] = {
    "emulate": {"metavar": "BOX", "help": "emulate GPUs: 4xL4, 2xH100, 4x./profile.yaml"},
    "real": {"action": "store_true", "help": "fail rather than emulate"},
    "out": {"metavar": "DIR", "help": "the run folder; by default in vram-runs/"},
    "python": {"metavar": "PATH", "help": "the workloads' interpreter"},
    "set": {"action": "append", "metavar": "KEY=VALUE", "help": "override a parameter"},
    "baseline": {"metavar": "RUN", "help": "fail a matrix's cases that regressed against this"},
    "strict": {"action": "store_true", "help": "exit 4 if the baseline lacks a case"},
    "stacks": {"action": "store_true", "help": "record which Python lines allocate"},
    "tests": {"action": "store_true", "help": "measure each test's GPU memory, and its leaks"},
    "ray-address": {"metavar": "ADDRESS", "help": "join this Ray cluster"},
}
_RAN_CASES, _WARNS = pytest.StashKey[bool](), pytest.StashKey[bool]()
_UNMEASURED = "vram_limit is checked only with --vram-tests or under vram-harness record"
_SHORT = ("emulate", "real", "baseline")
_NAME_TAKEN = (
    "vram-harness cannot run cases inside this pytest, because the project has its own `harness` "
    "module. Use `vram-harness run`, or rename that module."
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("vram-harness")
    for name, settings in _OPTIONS.items():
        group.addoption(f"--vram-{name}", **settings)
    parser.addini("vram_matrices", "patterns of matrices to collect unasked", type="args")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    parser: pytest.Parser, early_config: pytest.Config, args: list[str]
) -> Generator[None]:
    """Adds the short options last, since a project may have a `--real` of its own."""
    known = early_config.known_args_namespace
    if known.vram_tests and not (suite.is_measured() or known.help or known.collectonly):
        sys.exit(suite.measure(list(early_config.invocation_params.args), args))
    yield
    groups = [*parser._groups, parser._anonymous]
    taken = {name for group in groups for option in group.options for name in option.names()}
    for name in _SHORT:
        if f"--{name}" not in taken:
            settings = _OPTIONS[name] | {"dest": f"vram_{name}", "help": f"same as --vram-{name}"}
            parser.getgroup("vram-harness").addoption(f"--{name}", **settings)


class _Properties:
    """Reports reach the leading process also from xdist's workers."""

    def __init__(self) -> None:
        self.seen: Counter[str] = Counter()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown":  # Each of a test's reports repeats its properties.
            self.seen.update({name for name, _ in report.user_properties})


_PROPERTIES = pytest.StashKey[_Properties]()


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_PROPERTIES] = _Properties()
    config.pluginmanager.register(config.stash[_PROPERTIES])
    config.addinivalue_line(
        "markers", "vram(gpus=N, box=BOX): hold N GPUs for this test; need this emulated box"
    )
    config.addinivalue_line("markers", "vram_limit(peak=SIZE, retained=SIZE): with --vram-tests")
    if inherited := getattr(config, "workerinput", {}).get("vram"):
        config.stash[MEETING] = tuple(inherited)
    else:
        # Not under TMPDIR, which may be too long for a socket's path.
        config.stash[MEETING] = (f"/tmp/vram-pytest-{secrets.token_hex(8)}", os.getpid())


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["vram"] = node.config.stash[MEETING]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in (".yaml", ".yml") or not _is_asked_for(file_path, parent.session):
        return None
    if _name_is_taken():
        is_ours = b"workload" in file_path.read_bytes()
        return _Unrunnable.from_parent(parent, path=file_path) if is_ours else None
    from harness.pytest_plugin.collection import MatrixFile, is_matrix

    return MatrixFile.from_parent(parent, path=file_path) if is_matrix(file_path) else None


def _name_is_taken() -> bool:
    return "harness.moves" not in sys.modules and bool("harness" in sys.modules or other_harness())


class _Unrunnable(pytest.File):
    def collect(self) -> list[pytest.Item]:
        if self.session.isinitpath(self.path):
            raise self.CollectError(_NAME_TAKEN)
        pytest.skip(_NAME_TAKEN, allow_module_level=True)  # The folder's other tests still run.


def _is_asked_for(file: Path, session: pytest.Session) -> bool:
    """A matrix takes GPUs for minutes, so a bare `pytest` must not stumble on one."""
    config = session.config
    named_folder = (
        config.args_source == pytest.Config.ArgsSource.ARGS
        and file.parent != config.invocation_params.dir
        and session.isinitpath(file.parent)
    )
    relative = os.path.relpath(file, config.rootpath)
    listed = any(fnmatch.fnmatch(relative, pattern) for pattern in config.getini("vram_matrices"))
    return session.isinitpath(file) or named_folder or listed


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if isinstance(item, pytest.Function) and item.get_closest_marker("vram"):
            # First, so that the test's other fixtures already have the GPUs.
            item.fixturenames[:] = dict.fromkeys(["vram", *item.fixturenames])
    limited = (item for item in items if item.get_closest_marker("vram_limit"))
    if not suite.is_measured() and (first := next(limited, None)):
        first.add_marker(pytest.mark.filterwarnings(f"default:{_UNMEASURED}"))
        first.stash[_WARNS] = True


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.stash.get(_WARNS, False):
        item.warn(pytest.PytestWarning(_UNMEASURED))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    used = os.path.isdir(config.stash[MEETING][0]) or _RAN_CASES in config.stash
    box = config.option.vram_emulate
    if box and not (used or suite.is_measured() or config.option.collectonly):
        terminalreporter.write_line(
            "No test ran on the emulated GPUs, which only matrices and the vram fixture get. "
            f"To give them to every test, run: pytest --vram-tests --vram-emulate {box}",
            yellow=True,
        )


@pytest.fixture
def vram(request: pytest.FixtureRequest) -> Iterator[Vram]:
    """Runs cases and searches on this machine's GPUs, and returns typed results."""
    if _name_is_taken():
        pytest.fail(_NAME_TAKEN, pytrace=False)
    from harness.pytest_plugin.fixture import open_vram

    with open_vram(request.node) as opened:
        yield opened


@pytest.hookimpl(wrapper=True)
def pytest_sessionfinish(session: pytest.Session) -> Generator[None]:
    folder, owner = session.config.stash[MEETING]
    if owner == os.getpid() and os.path.isdir(folder):
        from harness.pytest_plugin.summary import finish

        session.config.stash[_RAN_CASES] = True
        finish(session)
    seen, option = session.config.stash[_PROPERTIES].seen, session.config.option
    if session.exitstatus == pytest.ExitCode.TESTS_FAILED:
        session.exitstatus = 5 if INTERNAL_ERROR in seen else 3 if MACHINE_FAULT in seen else 1
    if INCONCLUSIVE in seen:
        session.exitstatus = session.exitstatus or 4
    gating = option.vram_baseline and owner == os.getpid() and not option.collectonly
    if gating:
        total = seen[COMPARED] + seen[UNCOMPARED]
        print(f"\nCompared {seen[COMPARED]} of {total} cases with the baseline.")
        if not seen[COMPARED]:
            print("No case is in the baseline, so nothing was compared.")
        if not seen[COMPARED] or (option.vram_strict and seen[UNCOMPARED]):
            session.exitstatus = session.exitstatus or 4
    yield
