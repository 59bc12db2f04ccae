"""One machine: its GPUs, their leases, and the launches that run on them.

Ray runs a `Node` as an actor on each machine; `record` uses one directly. Calls that wait
return within a moment, so that the caller can be interrupted.
"""

import shutil
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.cluster.fork_servers import ForkServers
from harness.cluster.job import Job
from harness.cluster.leases import Lease, Scope, machine_lock_dir
from harness.cluster.occupancy import Inspection, OccupancyMonitor
from harness.cluster.outcome import Outcome, Progress
from harness.cluster.ports import Ports
from harness.cluster.scratch import Scratch
from harness.cluster.staging import StagedLaunch, check_launch, link_site, workload_environ
from harness.emulator import EmulatedBox, unknown_calls
from harness.emulator.reads import device_reads
from harness.emulator.stand_ins import used_stand_ins
from harness.errors import BadInput, MachineFault
from harness.gpus.choice import GpuChoice, real_nvml
from harness.gpus.inventory import Gpu, Inventory, Machine
from harness.packages.environments import interpreter_for
from harness.workloads.launch import Launch

_STEP_SECONDS = 0.25


@dataclass(frozen=True)
class NodeSettings:
    choice: GpuChoice
    #: What workloads inherit. None on another machine, whose own environment suits it better.
    environ: dict[str, str] | None = None
    #: Where the emulated box lives, if several nodes on this machine share one.
    box_folder: Path | None = None
    #: How long to wait for someone else's memory to leave a GPU. None accepts a busy one.
    dirty_wait: float | None = 30.0


@dataclass
class _Claim:
    lease: Lease
    ports: Ports = field(default_factory=Ports)
    inspection: Inspection | None = None
    gpus: tuple[Gpu, ...] = ()
    job: Job | None = None
    oom_kills: int = 0


class Node:
    def __init__(self, settings: NodeSettings) -> None:
        self._environ = settings.environ or workload_environ()
        self._claims: dict[str, _Claim] = {}
        #: Why a GPU's lease may never come free, by UUID.
        self._wedged: dict[str, str] = {}
        self._scratch = Scratch()
        self._servers = ForkServers(self._scratch)
        try:
            self._box = None
            self.lock_dir = machine_lock_dir()
            visible = self._environ.get("CUDA_VISIBLE_DEVICES")
            if spec := settings.choice.decide():
                folder = settings.box_folder or self._scratch.path / "box"
                self._box, self.lock_dir = EmulatedBox(spec, folder), folder / "locks"
                # CPU jobs often blank the variable, and mean the real GPUs by it.
                visible = None if visible in ("", "-1") else visible
            nvml = self._box.nvml() if self._box else real_nvml()
            self._inventory = Inventory(nvml, self._box is not None, visible)
            patience = settings.dirty_wait
            self._occupancy = (
                None if patience is None else OccupancyMonitor(self._inventory, patience)
            )
            self._site = link_site(self._scratch.path / "site")
        except BaseException:
            self._scratch.close()
            raise

    def machine(self) -> Machine:
        machine = self._inventory.machine
        if self._box is None:
            return machine
        profile = self._box.spec.profile
        machine = replace(machine, profile=profile.name)
        return replace(machine, checked=bool(profile.checked), error_share=profile.error_share)

    def python(self, requires: tuple[str, ...], base: Path) -> str:
        """An interpreter with these packages, which may take minutes to set up; else our own."""
        if not requires:
            return sys.executable
        return interpreter_for(requires, base if base.is_dir() else self._scratch.path)

    def driver_environment(self, python: str) -> dict[str, str]:
        """What a process that we do not launch needs, to see these GPUs."""
        return self._box.environment(python, self._environ) if self._box else {}

    def check(self, launch: Launch) -> None:
        """Raises if the launch could not start here."""
        if launch.gpus > 1 and self.machine().has_mig:
            raise BadInput(
                f"a case needs {launch.gpus} GPUs, and NCCL cannot join MIG instances. Leave it "
                "out with -k, or name whole cards in CUDA_VISIBLE_DEVICES."
            )
        check_launch(launch, self._environ, self._box)

    def enqueue(self, key: str, count: int, scope: Scope | None = None) -> None:
        """Open the claim `key`, and put it in line for `count` GPUs."""
        scope = scope or Scope(tuple(gpu.uuid for gpu in self.machine().gpus))
        self._claims[key] = _Claim(Lease(scope.folder or self.lock_dir, scope.gpus, count))

    def await_gpus(self, key: str) -> tuple[Gpu, ...]:
        """The claim's GPUs once they are leased and clean; until then, none."""
        claim = self._claim(key)
        lease = claim.lease
        if not lease.wait(_STEP_SECONDS):
            lost = [why for uuid in lease.among if (why := self._wedged.get(uuid))]
            if lost and len(lease.among) - len(lost) < lease.count:
                raise MachineFault(lost[0])
            return ()
        for uuid in lease.gpus:
            self._wedged.pop(uuid, None)
        self._inventory.drop_lost()
        machine = self.machine()
        gpus = tuple(gpu for gpu in machine.gpus if gpu.uuid in lease.gpus)
        if len(gpus) < lease.count:
            others = tuple(gpu.uuid for gpu in machine.gpus if gpu.uuid in lease.among)
            if len(others) < lease.count:
                raise MachineFault(" ".join(["too few GPUs are left.", *machine.left_out]))
            self._queue_again(key, others)
            return ()
        claim.inspection = inspection = claim.inspection or Inspection()
        if self._occupancy is None or not (dirty := self._occupancy.dirty(gpus, inspection)):
            claim.gpus = gpus
            return gpus
        if gpu := next(
            (gpu for gpu in dirty if self._occupancy.is_hopeless(gpu, inspection)), None
        ):
            others = tuple(uuid for uuid in lease.among if uuid != gpu.uuid)
            if gpu not in self._occupancy.reported or len(others) < lease.count:
                raise MachineFault(self._occupancy.report(gpu, inspection))
            # Always the first to be free, it would fail every case that the others could run.
            self._queue_again(key, others)
        time.sleep(_STEP_SECONDS)
        return ()

    def start(self, key: str, launch: Launch) -> None:
        claim = self._claim(key)
        folder = self._scratch.path / key
        try:
            stage = StagedLaunch(
                launch,
                folder,
                self._site,
                self._environ,
                claim.gpus,
                self._box,
                claim.ports,
                self._servers,
            )
        except OSError as error:
            raise MachineFault(f"cannot prepare a launch in {folder}: {error}") from error
        claim.oom_kills = _host_oom_kills()
        claim.job = Job(
            launch, folder, lambda p: stage.start(p, claim.lease.descriptors), stage.is_ready
        )

    def poll(self, key: str) -> Progress:
        """Supervise the launch for a moment, and return its new output or its outcome."""
        claim = self._claim(key)
        job = claim.job
        assert job
        job.advance(_STEP_SECONDS)
        finished = job.finished
        self._scratch.check_room()
        if not (chunks := job.new_output()) and (stuck := job.unkillable):
            gpus = ", ".join(gpu.selector for gpu in claim.gpus)
            why = f"{stuck[0]} cannot be killed, and keeps GPU {gpus}. The driver may need a reset."
            self._wedged |= dict.fromkeys(claim.lease.gpus, why)
            raise MachineFault(why)
        if chunks or not finished:
            return Progress(chunks, None)
        if self._occupancy and any(exit.code for exit in job.exits):
            self._occupancy.check_after_failure(claim.gpus)
        report = self._scratch.path / key / StagedLaunch.UNKNOWN_CALLS
        outcome = Outcome(
            machine=self.machine(),
            gpus=claim.gpus,
            started=job.started,
            ended=time.time(),
            exits=job.exits,
            timed_out=job.timed_out,
            stopped_early=job.stopped_early,
            hung_at_exit=tuple(job.leaving.hung),
            host_oom_kills=_host_oom_kills() - claim.oom_kills,
            unknown_calls=unknown_calls(report),
            stand_ins=used_stand_ins(report),
            reads=device_reads(report),
        )
        return Progress({}, outcome)

    def interrupt(self, key: str) -> None:
        if job := self._claim(key).job:
            job.interrupt()

    def release(self, key: str) -> None:
        """End whatever the claim started, and give its GPUs back."""
        if claim := self._claims.pop(key, None):
            if claim.job:
                claim.job.stop()
                # A process stuck in the driver cannot be killed; its subreaper keeps the lease.
                claim.job.advance(0 if claim.job.unkillable else 8.0)
            claim.ports.close()
            claim.lease.release()
            shutil.rmtree(self._scratch.path / key, ignore_errors=True)

    def close(self) -> None:
        for key in list(self._claims):
            self.release(key)
        self._servers.close()
        self._scratch.close()

    def _queue_again(self, key: str, among: tuple[str, ...]) -> None:
        lease = self._claim(key).lease
        lease.release()
        self.enqueue(key, lease.count, Scope(among, lease.folder))

    def _claim(self, key: str) -> _Claim:
        if key not in self._claims:
            raise MachineFault("the supervisor died, and Ray started a new one")
        return self._claims[key]


def _host_oom_kills() -> int:
    with suppress(OSError), open("/proc/vmstat") as counters:
        return next((int(line.split()[1]) for line in counters if line.startswith("oom_kill ")), 0)
    return 0
