# SPDX-License-Identifier: GPL-2.0-or-later
"""The booted scenarios of a search, of which only the latest are kept."""

import collections
import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..coverage.counters import Pages
from ..launch import LinuxLaunch
from ..trials.workload import Trial, Workload, launch_of
from .corpus import Corpus, Survey
from .inputs import Input, Scenario
from .symptoms import Judge, Symptom

# The guests that are kept may have this many MiB for each job.
_MIB_PER_JOB = 3072
# Another scenario's driver starts at about the same time, if not earlier.
_START_GUESS = 0.95


class Booted(NamedTuple):
    workload: Workload
    judge: Judge
    # How long the run with no fault has taken, with its boot
    seconds: float


@dataclasses.dataclass
class _Slot:
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    booted: Booted | None = None
    users: int = 0


class Machines:
    """on_survey() gets the first run of each scenario, and its symptoms."""

    def __init__(self, launch: LinuxLaunch, pages: Pages, jobs: int,
                 corpus: Corpus, check: Callable[[], None],
                 on_survey: Callable[[Scenario, Survey, Trial, list[Symptom]],
                                     None]) -> None:
        self._launch, self._pages, self._check = launch, pages, check
        self._surveys, self._on_survey = corpus.surveys, on_survey
        self.folder = corpus.folder
        self._judge = Judge(launch.selection.driver, launch.config.allow)
        self._most = jobs * max(1, _MIB_PER_JOB // launch.config.memory)
        self._lock = threading.Lock()
        self._slots: collections.OrderedDict[str, _Slot] = (
            collections.OrderedDict())

    def __contains__(self, name: object) -> bool:
        return name in self._slots

    def _survey(self, scenario: Scenario, workload: Workload) -> Survey:
        start = time.monotonic()
        guess = min((each.start_time for each in list(self._surveys.values())
                     if each.start_time), default=0)
        with workload.start(int(_START_GUESS * guess)) as trial:
            usual = list(self._judge.symptoms(trial, Input(scenario)))
            survey = Survey(scenario.name, workload.start_time, workload.limit,
                            round(time.monotonic() - start, 2),
                            [each._replace(report=()) for each in usual])
            self._on_survey(scenario, survey, trial, usual)
        return survey

    def _boot(self, scenario: Scenario) -> Booted:
        workload = Workload(launch_of(
            self._launch, scenario.script,
            **scenario.fields(self._launch.config, self.folder)),
            self._pages, self._check, skips_to_driver=True)
        with contextlib.ExitStack() as undo:
            undo.enter_context(workload)
            if scenario.name in self._surveys:
                survey = self._surveys[scenario.name]
                workload.resume(survey.start_time, survey.limit)
            else:
                survey = self._survey(scenario, workload)
            undo.pop_all()
        return Booted(workload, dataclasses.replace(
            self._judge, usual=survey.usual), survey.seconds)

    def _evict(self, most: int) -> None:
        """The caller holds the lock."""
        for name, slot in list(self._slots.items()):
            if len(self._slots) > most and not slot.users:
                if booted := self._slots.pop(name).booted:
                    booted.workload.close()

    @contextlib.contextmanager
    def get(self, scenario: Scenario) -> Iterator[Booted]:
        with self._lock:
            slot = self._slots.setdefault(scenario.name, _Slot())
            slot.users += 1
            self._slots.move_to_end(scenario.name)
            self._evict(self._most)
        try:
            with slot.lock:
                slot.booted = slot.booted or self._boot(scenario)
            yield slot.booted
        finally:
            with self._lock:
                slot.users -= 1

    def close(self) -> None:
        with self._lock:
            self._evict(0)
