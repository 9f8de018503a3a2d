"""What a job is: distsel's calls, their peers, how answers are compared, and any target."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from benchmarks.runner import Contender
from benchmarks.workloads import Dataset

ALL_PEERS_ON = ("small", "zstd")


@dataclasses.dataclass(frozen=True)
class Check:
    """The cells on which answers must agree; `tolerance` is relative above 1 and absolute below."""

    fields: tuple[str, ...] | None  # None for a square table, whose fields are its rows
    rows: Callable[[Dataset], list[str]] = lambda data: data.features
    tolerance: float = 1e-9


@dataclasses.dataclass(frozen=True)
class Job:
    """Targets apply to the first interface, on the first workload."""

    name: str
    workloads: tuple[str, ...]
    ours: dict[str, Contender]  # by interface
    peers: tuple[Contender, ...] = ()
    check: Check | None = None
    slower_peers: tuple[Contender, ...] = ()  # run only on ALL_PEERS_ON, to save time
    parts: tuple[Job, ...] = ()  # where no peer does it all: the fastest peers of these jobs, added up
    floor: Contender | None = None
    over_floor: float = 1  # target: at most this many times the floor's time
    speedup: float | None = None  # target: at least this many times faster than the fastest peer
    memory_share: float | None = None  # target: at most this share of the fastest peer's peak memory
    most_seconds: float | None = None
    most_gigabytes: float | None = None

    @property
    def target_on(self) -> str:
        return self.workloads[0]

    def peers_on(self, workload: str) -> list[Contender]:
        return [*self.peers, *(self.slower_peers if workload in ALL_PEERS_ON else ())]

    def contenders(self, workload: str) -> list[Contender]:
        floors = [self.floor] if self.floor and workload == self.target_on else []
        return [*(peer for job in (self, *self.parts) for peer in job.peers_on(workload)), *floors, *self.ours.values()]
