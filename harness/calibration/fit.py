"""From the experiments' readings to a profile's constants."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import linear_regression
from typing import Any

Taken = Mapping[str, Any]


@dataclass(frozen=True)
class Constant:
    key: str
    value: int | str
    #: Follows the word "measured" in the profile's sources.
    how: str = ""


Derivation = Callable[[Taken], Iterator[Constant]]


def unit_cost(growths: Sequence[int]) -> float:
    """What one more costs, from the growth after each.

    A driver grows in steps, and at first uses up what an earlier step left over. But each time
    it has just grown it is equally far ahead, so a line through those points has the true slope.
    """
    pairs = enumerate(zip([0, *growths], growths, strict=False))
    steps = [(count, after) for count, (before, after) in pairs if after > before]
    if len(steps) < 3:
        return growths[-1] / len(growths)
    return linear_regression(*zip(*steps, strict=True)).slope


def fit(taken: Taken, connection: int) -> dict[str, Constant]:
    """All that the readings show, by key. `connection` is the usual size of NCCL's buffers."""
    found = {}
    connections: Derivation = partial(_connections, usual=connection)
    for derive in (*_DERIVATIONS, connections):
        with suppress(KeyError):  # An experiment that it needs has failed.
            for constant in derive(taken):
                # Memory shrinks only if someone else has let go of some meanwhile.
                if isinstance(constant.value, str) or constant.value >= 0:
                    found[constant.key] = constant
    return found


def _identity(taken: Taken) -> Iterator[Constant]:
    card = taken["identity"]
    yield Constant("memory.total", card["total"], "as NVML's total")
    yield Constant("memory.reserved", card["total"] - card["cuda_total"], "as that less CUDA's")
    yield Constant("driver.version", card["driver"])
    yield Constant("driver.cuda", f"{card['cuda'] // 1000}.{card['cuda'] % 1000 // 10}")


def _context(taken: Taken) -> Iterator[Constant]:
    yield Constant("memory.context", taken["context"], "as the whole device's growth")


def _page(taken: Taken) -> Iterator[Constant]:
    if (page := taken["page"]) >= 4096 and page.bit_count() == 1:
        yield Constant("memory.page", page, "as the cost of one byte past a whole page")


def _chip(taken: Taken) -> Iterator[Constant]:
    for name, value in taken["chip"].items():
        if value or name == "minor":  # A card says 0 for what it does not know.
            yield Constant(f"chip.{name}", value)


def _links(taken: Taken) -> Iterator[Constant]:
    return (Constant(f"links.{name}", value) for name, value in taken["links"].items())


def _modules(taken: Taken) -> Iterator[Constant]:
    each = 0
    if growths := taken.get("kernels"):
        each = max(round(growths[-1] / len(growths)), 0)  # They differ, so there is no line.
        yield Constant("modules.kernel", each, f"over {len(growths)} elementwise kernels")
    first = taken["first_kernel"]
    yield Constant("modules.first_kernel", first - min(each, max(first, 0)), "for PyTorch's first")


def _cublas(taken: Taken) -> Iterator[Constant]:
    yield Constant("handles.cublas", taken["cublas"], "for the first handle")


def _streams(taken: Taken) -> Iterator[Constant]:
    growths = taken["streams"]
    yield Constant("handles.stream", round(unit_cost(growths)), f"over {len(growths)} streams")


def _graph_cost(series: Taken) -> float:
    return unit_cost(series["growths"])


def _from_graphs(key: str, value: float, series: Taken) -> Constant:
    # A difference of two fits falls on either side of a cost that is really 0.
    how = f"over {len(series['growths'])} {series['nodes']}-node graphs"
    return Constant(f"graphs.{key}", max(round(value), 0), how)


def _nodes(taken: Taken) -> Iterator[Constant]:
    short, long = taken["single_kernels"], taken["kernel_nodes"]
    kernel = (_graph_cost(long) - _graph_cost(short)) / (long["nodes"] - short["nodes"])
    executable = _graph_cost(short) - kernel * short["nodes"]
    yield _from_graphs("executable", executable, short)
    for key, name in _NODE_EXPERIMENTS.items():
        if series := taken.get(name):
            yield _from_graphs(key, (_graph_cost(series) - executable) / series["nodes"], series)


def _arguments(taken: Taken) -> Iterator[Constant]:
    small = _graph_cost(taken["arguments"]["16"])
    for kib in (2, 4):
        series = taken["arguments"][str(kib * 1024)]
        extra = (_graph_cost(series) - small) / series["nodes"]
        yield _from_graphs(f"arguments_{kib}kib", extra, series)


def _communicators(taken: Taken) -> Iterator[Constant]:
    first, second = taken["one_rank"]["first"], taken["one_rank"]["second"]
    library = max(first - second, 0)
    yield Constant("nccl.library", library, "as what the first communicator took beyond the second")
    yield Constant("nccl.communicator", second, "with one rank")
    pair = taken["two_ranks"]
    if pair["join"] > library:
        yield Constant("nccl.multi_rank_communicator", pair["join"] - library, "with two ranks")
    how = "as what the first communicator of two ranks took beyond the second and the library"
    yield Constant("nccl.first_kernel", _first_kernel(taken), how)


def _first_kernel(taken: Taken) -> int:
    lone, pair = taken["one_rank"], taken["two_ranks"]
    library = max(lone["first"] - lone["second"], 0)
    once: int = pair["join"] + pair["reduce"] - pair["second"] - library
    return max(once, 0)


def _connections(taken: Taken, usual: int) -> Iterator[Constant]:
    """Memory shows channels times their size, so the count is the one that fits the usual size."""
    total, exchange = taken["two_ranks"]["reduce"], taken["two_ranks"]["exchange"]
    with suppress(KeyError):  # Without that experiment, the connections carry the kernel's share.
        total -= _first_kernel(taken)
    channels = max(round(total / usual), 1) if total > 0 else 0
    each = round(total / channels) if channels else usual
    how = "with two ranks, as the product of connection and channels"
    yield Constant("nccl.channels", channels, how)
    if channels:
        yield Constant("nccl.connection", each, how)
    yield Constant("nccl.peer_channels", round(exchange / 2 / each), "for a send and a receive")


_NODE_EXPERIMENTS = {
    "kernel_node": "kernel_nodes",
    "blas_node": "blas_nodes",
    "copy_node": "copy_nodes",
    "memset_node": "memset_nodes",
    "other_node": "event_nodes",
}
_DERIVATIONS: Sequence[Derivation] = (
    _identity,
    _context,
    _page,
    _chip,
    _links,
    _modules,
    _cublas,
    _streams,
    _nodes,
    _arguments,
    _communicators,
)
