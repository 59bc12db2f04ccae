"""Splits a matrix's cases among machines. Every machine works out the same split by itself."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.errors import BadInput
from harness.matrix import Case
from harness.matrix.questions import Question, declared

_JOB, _JOB_COUNT = "BUILDKITE_PARALLEL_JOB", "BUILDKITE_PARALLEL_JOB_COUNT"


@dataclass(frozen=True)
class Shard:
    #: From 1.
    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str | None) -> "Shard":
        if text is None:
            return cls()
        if text == "auto":
            return cls._of_this_job()
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise BadInput(f"--shard {text}: expected I/N with I from 1 to N, as in 2/4, or auto")
        return cls(int(match[1]), int(match[2]))

    @classmethod
    def _of_this_job(cls) -> "Shard":
        job, count = os.environ.get(_JOB, ""), os.environ.get(_JOB_COUNT, "")
        if not job and not count:
            return cls()
        if not (job.isdecimal() and count.isdecimal() and int(job) < int(count)):
            raise BadInput(
                f"--shard auto: {_JOB} is {job!r} and {_JOB_COUNT} is {count!r}; pass I/N"
            )
        return cls(int(job) + 1, int(count))


@dataclass
class Task:
    """A case, and the declared searches that no earlier case has asked for."""

    case: Case
    questions: list[Question] = field(default_factory=list)

    @property
    def gpus(self) -> int:
        ends = (end for question in self.questions for end in question.ends)
        return max(case.gpus for case in (self.case, *ends))


def tasks_of(cases: Sequence[Case]) -> list[Task]:
    """A task for each case. A search that cases share goes to the first."""
    tasks, asked = [Task(case) for case in cases], set()
    for task in tasks:
        for question in declared([task.case]):
            if (question.case.id, question.subject) not in asked:
                asked.add((question.case.id, question.subject))
                task.questions.append(question)
    return tasks


def share(tasks: Sequence[Task], shard: Shard) -> list[Task]:
    """Dealt out in turn, costliest first, so that shards are alike. The order is kept."""
    order = sorted(range(len(tasks)), key=lambda n: (-len(tasks[n].questions), -tasks[n].gpus))
    return [tasks[n] for n in sorted(order[shard.number - 1 :: shard.count])]


def taking(tasks: Sequence[Task], gpus: str | None) -> list[Task]:
    """Those whose GPU count is `N`, or within `LO-HI`."""
    if gpus is None:
        return list(tasks)
    match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", gpus.strip())
    if not match:
        raise BadInput(f"--gpus {gpus}: expected a count or a range, as in 4 or 2-4")
    chosen = [task for task in tasks if int(match[1]) <= task.gpus <= int(match[2] or match[1])]
    if not chosen:
        counts = ", ".join(map(str, sorted({task.gpus for task in tasks})))
        raise BadInput(f"--gpus {gpus} matches no case. The cases take {counts}.")
    return chosen


def unsharded_notice() -> str | None:
    """Sharding unasked would drop cases from a step that splits its work in some other way."""
    if os.environ.get(_JOB_COUNT, "") in ("", "1"):
        return None
    return "This is a parallel job, and it runs every case. To split them, add --shard auto."
