"""What a job is: distsel's calls, their peers, how answers are compared, and any target."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from benchmarks.runner import Contender
from benchmarks.workloads import SHAPES, Dataset

LARGE = ("tall", "wide", *SHAPES)


@dataclasses.dataclass(frozen=True)
class Check:
    """The cells on which answers must agree; `tolerance` is relative above 1 and absolute below.

    A peer is held to the fields that it gives. One that works in float32 sets its answer's `attrs["tolerance"]`.
    """

    fields: tuple[str, ...] | None  # None for a square table, whose fields are its rows
    rows: Callable[[Dataset], list[str]] = lambda data: data.features
    tolerance: float = 1e-9


@dataclasses.dataclass(frozen=True)
class Job:
    """Targets apply to the first interface, on the first workload. No peer or library may call distsel."""

    name: str
    workloads: tuple[str, ...]
    ours: dict[str, Contender]  # by interface
    peers: tuple[Contender, ...] = ()
    check: Check | None = None
    libraries: tuple[Contender, ...] = ()  # the usual tools, shown beside the fastest peer unless one of them is it
    parts: tuple[Job, ...] = ()  # the first libraries of these jobs, added up, count as one more library
    every_interface: bool = False  # otherwise the LARGE workloads time only the first, to save time
    floor: Contender | None = None  # a yardstick that is no peer, such as distsel itself on one worker
    over_floor: float = 1  # target: at most this many times the floor's time
    speedup: float = 2  # target: at least this many times faster than the fastest peer
    memory_share: float | None = None  # target: at most this share of the fastest peer's peak memory
    most_seconds: float | None = None
    most_gigabytes: float | None = None
    most_cache_share: float | None = None  # of the data's size, which the answer gives in attrs["cache_share"]
    most_chain_share: float | None = None  # of all task time, likewise in attrs["chain_share"]

    @property
    def target_on(self) -> str:
        return self.workloads[0]

    def parts_on(self, workload: str) -> list[Contender]:
        parts = [part.libraries[0] for part in self.parts]
        return parts if parts == _running_on(workload, parts) else []

    def contenders(self, workload: str) -> list[Contender]:
        floors = [self.floor] if self.floor and workload == self.target_on else []
        ours = list(self.ours.values())
        if workload in LARGE and not self.every_interface:
            ours = ours[:1]
        return [*_running_on(workload, [*self.peers, *self.libraries]), *self.parts_on(workload), *floors, *ours]


def _running_on(workload: str, contenders: list[Contender]) -> list[Contender]:
    return [each for each in contenders if each.only_on is None or workload in each.only_on]
