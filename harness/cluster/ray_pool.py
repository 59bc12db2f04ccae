"""Ray reserves GPUs and host memory in placement groups, and runs a `Node` on each machine."""

import importlib
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, cast

import psutil
import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util.placement_group import (
    PlacementGroup,
    placement_group,
    placement_group_table,
    remove_placement_group,
)
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

import vram_harness
from harness.cluster.health import HealthCheck
from harness.cluster.leases import Scope
from harness.cluster.node import Node, NodeSettings
from harness.cluster.pool import Cancelled, Slot, leased
from harness.errors import HarnessError, MachineFault

_RETRIES = 4


class RayPool:
    """`private` means that the cluster is ours, on this machine, and no one else uses its GPUs."""

    def __init__(self, settings: NodeSettings, private: bool) -> None:
        self._private = private
        self._head = HealthCheck("Ray's head", ray.get_runtime_context().gcs_address)
        found = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
        if not found:
            raise MachineFault(
                "no node of the Ray cluster has GPUs. For emulated ones, start each node with "
                "--num-gpus."
            )
        self._nodes = {n["NodeID"]: cast(Node, _RemoteNode(n, settings, self._head)) for n in found}
        self._host_memory = min(node["Resources"]["memory"] for node in found)
        self.machines = [node.machine() for node in self._nodes.values()]

    @property
    def nodes(self) -> list[Node]:
        return list(self._nodes.values())

    @contextmanager
    def reserve(
        self,
        gpus: int,
        host_memory: int,
        cancel: threading.Event,
        queued: Callable[[], None],
        scope: Scope | None = None,
    ) -> Iterator[Slot]:
        # A case that wants more host memory than there is runs alone.
        bundle = {"GPU": float(gpus), "memory": float(min(host_memory, self._host_memory))}
        with ExitStack() as stack:
            if self._private:
                # Leases are fair and Ray is not, so queue for the lease.
                [node] = self._nodes.values()
                slot = stack.enter_context(leased(node, gpus, cancel, queued, scope))
                stack.enter_context(self._placed(bundle, cancel, lambda: None))
            else:
                # Other Ray jobs go by Ray's GPU ids, so lease the very GPUs that it gave us.
                group = stack.enter_context(self._placed(bundle, cancel, queued))
                node, among = self._locate(group, gpus)
                slot = stack.enter_context(leased(node, gpus, cancel, lambda: None, Scope(among)))
            yield slot

    def close(self) -> None:
        for node in self._nodes.values():
            with suppress(MachineFault):
                node.close()

    @contextmanager
    def _placed(
        self, bundle: dict[str, float], cancel: threading.Event, queued: Callable[[], None]
    ) -> Iterator[PlacementGroup]:
        head = self._head
        group = head.call(lambda: _request(bundle, self._nodes))
        try:
            queued()
            while not head.call(lambda: self._is_ready(group)):
                if cancel.is_set():
                    raise Cancelled
                living = (n for n in head.call(ray.nodes) if n["Alive"])
                ours = (n["Resources"] for n in living if n["NodeID"] in self._nodes)
                if not any(resources.get("GPU", 0) >= bundle["GPU"] for resources in ours):
                    raise MachineFault(
                        f"no living Ray node has {bundle['GPU']:g} GPUs, of those that the run "
                        "began with"
                    )
            yield group
        finally:
            with suppress(RayError, MachineFault):
                head.call(lambda: remove_placement_group(group))

    def _is_ready(self, group: PlacementGroup) -> bool:
        """Waits a moment for the group to be placed on a node that is alive."""
        try:
            if not group.wait(1):
                return False
            [node_id] = placement_group_table(group)["bundles_to_node_id"].values()
        except Exception as error:  # Ray's error for a group that is gone has no class.
            raise MachineFault(f"Ray lost the case's placement group: {error}") from error
        # Ray takes 15 s to notice a node's death, and then moves what it has placed there.
        if node_id and cast(_RemoteNode, self._nodes[node_id]).is_alive():
            return True
        time.sleep(0.2)
        return False

    def _locate(self, group: PlacementGroup, count: int) -> tuple[Node, tuple[str, ...]]:
        task = _whereabouts.options(
            num_gpus=count, scheduling_strategy=PlacementGroupSchedulingStrategy(group)
        )
        node_id, ids = _get(task.remote(), self._head)
        node = self._nodes[node_id]
        gpus = node.machine().gpus
        # Ids are indices, or the entries of the CUDA_VISIBLE_DEVICES that the node started with.
        among = [g.uuid for g in gpus if str(g.index) in ids or g.uuid.startswith(tuple(ids))]
        if len(among) != count:
            raise MachineFault(
                f"Ray gave out GPUs {', '.join(sorted(ids))} on {node.machine().host}, "
                f"which has {len(gpus)}. Start the node with --num-gpus {len(gpus)}."
            )
        return node, tuple(among)


@ray.remote(num_cpus=0, max_calls=0, max_retries=0)
def _whereabouts() -> tuple[str, list[str]]:
    return ray.get_runtime_context().get_node_id(), [str(gpu) for gpu in ray.get_gpu_ids()]


def _request(bundle: dict[str, float], nodes: Iterable[str]) -> PlacementGroup:
    """GPUs that were freed a moment ago may be refused, and Ray retries only once a second."""
    # A node that joins later has not been checked, and may have other GPUs.
    selector = {"ray.io/node-id": f"in({','.join(nodes)})"}
    # One bundle is on one node anyway, and under STRICT_PACK older Rays ignore the selector.
    ask = partial(placement_group, [bundle], "PACK", bundle_label_selector=[selector])
    group: PlacementGroup = ask()
    for _ in range(_RETRIES):
        if placement_group_table(group)["stats"]["scheduling_state"] != "NO_RESOURCES":
            break
        remove_placement_group(group)
        time.sleep(0.02)
        group = ask()
    return group


# If it dies, the subreapers end its trees, and Ray starts a fresh one for the cases that are left.
@ray.remote(num_cpus=0, max_restarts=-1)
class _NodeActor:
    """Ray puts the user's folder on a worker's path, so nothing of ours may load before `claim`."""

    def __init__(self, settings: bytes) -> None:
        vram_harness.claim()
        self.call = importlib.import_module("harness.cluster.ray_pool").NodeServer(settings).call

    def serve(self, *request: Any) -> Any:
        return self.call(*request)


class NodeServer:
    def __init__(self, pickled: bytes) -> None:
        settings: NodeSettings = pickle.loads(pickled)
        if settings.environ:
            # Ray was started with a HOME of its own, and caches are found through the user's.
            os.environ.pop("HOME", None)
            os.environ.update(settings.environ)
        elif os.environ.get("CUDA_VISIBLE_DEVICES") == "" and (raylet := psutil.Process().parent()):
            # Older Rays blank it for an actor that has asked for no GPU.
            del os.environ["CUDA_VISIBLE_DEVICES"]
            if (visible := raylet.environ().get("CUDA_VISIBLE_DEVICES")) is not None:
                os.environ["CUDA_VISIBLE_DEVICES"] = visible
        self._settings = settings
        self._node: Node | None = None
        self._lock = threading.Lock()

    def call(self, method: str, *args: Any) -> Any:
        # Made here, because Ray hides the type of a constructor's error.
        with self._lock:
            self._node = self._node or Node(self._settings)
        return getattr(self._node, method)(*args)


class _RemoteNode:
    """Has `Node`'s methods, and runs them on another process or machine."""

    def __init__(self, node: dict[str, Any], settings: NodeSettings, head: HealthCheck) -> None:
        address = f"{node['NodeManagerAddress']}:{node['NodeManagerPort']}"
        self._health_checks = (head, HealthCheck("the Ray node", address))
        strategy = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        actor = cast(Any, _NodeActor).options(scheduling_strategy=strategy, max_concurrency=64)
        self._actor = actor.remote(pickle.dumps(settings))

    def is_alive(self) -> bool:
        try:
            self._health_checks[1].check()
        except MachineFault:
            return False
        return True

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *args: _get(self._actor.serve.remote(method, *args), *self._health_checks)


def _get(reference: Any, *health_checks: HealthCheck) -> Any:
    try:
        while True:
            for daemon in health_checks:
                daemon.check()
            with suppress(GetTimeoutError):
                return ray.get(reference, timeout=0.5)
    except RayTaskError as error:
        if isinstance(error.cause, HarnessError):
            raise error.cause from None
        raise
    except RayError as error:
        reason = str(error).strip().splitlines()[0]
        raise MachineFault(f"Ray lost the supervisor: {reason}") from error
