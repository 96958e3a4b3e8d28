# SPDX-License-Identifier: GPL-2.0-or-later
"""The loop of a search: boot scenarios, try faults, and keep what is new."""

import collections
import dataclasses
import functools
import random
import threading
import time
from collections.abc import Callable, Sequence

from ..coverage.counters import Pages
from ..errors import Error, Status
from ..launch import LinuxLaunch
from ..pool import Pool
from ..shards import Shard
from ..trials import sites, workload
from ..trials.sites import Point, Site
from ..trials.workload import Ending, Trial
from .corpus import Corpus, Entry, Record, Survey, Suspect
from .inputs import Fault, Input, Scenario
from .machines import Machines
from .planner import Candidate, Planner
from .scenarios import Scenarios
from .symptoms import Symptom
from .triage import Triage

MAX_FAULTS = 4
# The share of the time that goes into booting new scenarios: until each
# workload has run once, and after that
_FIRST_SHARE, _SCENARIO_SHARE = 0.6, 0.2
# Besides new sites, a further fault can go at this many of those that come
# next, and at as many others.
_KNOWN_SITES = 8
# A site without a stack stands for many places, and so has more points.
_POINTS, _POINTS_WITHOUT_STACK = 3, 12
# A trial takes about this long, and then runs this many instructions a second.
_LEAST_COST, _SPEED = 0.2, 150e6
_NS_PER_INSTRUCTION = 8
# How many inputs are shrunk for one key while none repeats or is plausible
_MAX_SUSPECTS = 4
_MAX_FAILURES = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    # A scenario for each workload
    first: Sequence[Scenario]
    lies: bool = False
    shard: Shard = Shard()
    jobs: int = 1
    # The words of a finding's command before and after its own
    before: Sequence[str]
    after: Sequence[str] = ()


class Search:
    """The first of `pages.codes` is the driver's.

    on_record() gets what is added to the corpus, and on_note() why something
    is left out, on any thread.
    """

    def __init__(self, launch: LinuxLaunch, pages: Pages, corpus: Corpus,
                 options: Options,
                 on_record: Callable[[Record], object],
                 on_note: Callable[[str], object]) -> None:
        self._pages, self._corpus, self._options = pages, corpus, options
        self._on_record, self._on_note = on_record, on_note
        self._chance = random.Random(
            f'{options.shard} {len(corpus.attempts)}')
        self._lock = threading.RLock()
        self._pool = Pool()
        self._planner = Planner(launch.config.card, launch.selection.driver,
                                options.lies, options.shard, self._chance)
        scenarios = Scenarios(launch, options.first, options.shard,
                              random.Random(str(options.shard)))
        self._first, self._variants = scenarios.first, scenarios.variants()
        self._waiting = collections.deque(
            each for each in self._first if each.name not in corpus.surveys)
        self._machines = Machines(launch, pages, options.jobs, corpus,
                                  self._pool.check, self._surveyed)
        self._triage = Triage(launch, self._machines, options.before,
                              options.after, self._pool.check)
        self._suspects = collections.deque(
            each for each in corpus.suspects
            if (each.key, each.input.name) not in corpus.settled)
        # The keys whose suspects wait for triage, or are in it
        self._pending = {each.key for each in self._suspects}
        self._modules = {code.name for code in pages.codes}
        self._reached = self._failures = 0
        self._sites: set[Site] = set()
        # The run with no fault of each scenario that is about to get a batch
        self._fresh: dict[str, Entry] = {}
        self._spent: dict[str, float] = collections.defaultdict(float)
        self._is_over: Callable[[], bool] = lambda: False
        for attempt in corpus.attempts:
            self._planner.note_tried(attempt)
            self._planner.note_result(attempt)
        for entry in corpus.entries.values():
            self._reached |= pages.set_of(entry.code)
            self._plan(entry)

    def _add(self, record: Record) -> None:
        with self._lock:
            self._corpus.add(record)
            self._on_record(record)

    def _plan(self, entry: Entry) -> None:
        self._sites.update(point.site for point in entry.points)
        if self._options.lies or not entry.input.lies:
            self._planner.add(entry)

    def _points(self, trial: Trial, after: int,
                follows_fault: bool) -> list[Point]:
        """Where a further fault can go, later than `after`."""
        occasions = trial.occasions
        later = {site: times for site in occasions.sites if (times := [
            each for each in occasions.times(site) if each > after])
            and (site.kind != 'alloc'
                 or sites.module(site.stack[0]) in self._modules)}
        chosen = sorted(later, key=later.__getitem__)
        if follows_fault:
            known = [site for site in chosen if site in self._sites]
            rest = known[_KNOWN_SITES:]
            chosen = [*(site for site in chosen if site not in self._sites),
                      *known[:_KNOWN_SITES],
                      *self._chance.sample(rest, min(len(rest), _KNOWN_SITES))]
        points = []
        for site in chosen:
            times = later[site]
            more = min(len(times), _POINTS if site.stack
                       else _POINTS_WITHOUT_STACK) - 2
            points += occasions.points(site, [
                times[0], times[-1],
                *self._chance.sample(times, max(more, 0))])
        return points

    def _keep(self, tried: Input, trial: Trial, after: int | None,
              cost: float, always: bool = False) -> Entry | None:
        """Add an input that is new.  With `after`, faults may follow it."""
        reached = self._pages.reached(trial.machine.counts)
        with self._lock:
            new = reached & ~self._reached
            self._reached |= new
        if not (new or always):
            return None
        code, driver = self._pages.describe(new), self._pages.codes[0]
        entry = Entry(
            input=tried, code=code, cost=cost,
            lines=sorted({line for address, _ in code.get(driver.name, ())
                          for line in driver.lines_at.get(address, ())}),
            points=[] if after is None or len(tried.faults) == MAX_FAULTS
            else self._points(trial, after, bool(tried.faults)))
        if new or tried.scenario in self._first and not tried.faults:
            with self._lock:
                self._add(entry)
                self._plan(entry)
        return entry

    def _suspect(self, symptom: Symptom, tried: Input) -> bool:
        """Returns whether the key is new."""
        with self._lock:
            earlier = [each.input for each in self._corpus.suspects
                       if each.key == symptom.key]
            known = self._corpus.findings.get(symptom.key)
            rivals = [*earlier, known.input] if known else earlier
            is_dealt_with = symptom.key in self._pending or (
                known and known.repeats)
            if len(earlier) < _MAX_SUSPECTS and (
                    not is_dealt_with
                    or tried.size < min(each.size for each in rivals)):
                self._pending.add(symptom.key)
                self._suspects.append(Suspect(symptom.key, tried))
                self._add(self._suspects[-1])
        return not earlier

    def _surveyed(self, scenario: Scenario, survey: Survey, trial: Trial,
                  usual: list[Symptom]) -> None:
        tried, kinds = Input(scenario), set()
        for symptom in usual:
            # Later leaks are mostly consequences of the first.
            if symptom.kind not in kinds or 'leak' not in symptom.kind:
                self._suspect(symptom, tried)
            kinds.add(symptom.kind)
        ends = trial.ending in (Ending.FINISHED, Ending.PANIC)
        # Up to the driver's start, a guest is hardly ever idle.
        cost = max(0, trial.clock.instructions
                   - survey.start_time / _NS_PER_INSTRUCTION) / _SPEED
        if entry := self._keep(
                tried, trial, survey.start_time - 1 if ends else None,
                round(_LEAST_COST + cost, 2), always=True):
            self._fresh[scenario.name] = entry
        self._add(survey)

    def _batch(self, entry: Entry, candidates: Sequence[Candidate]) -> None:
        parent = entry.input
        by_spec = {each.spec: each for each in candidates}
        with self._machines.get(parent.scenario) as booted:
            for fault, trial in booted.workload.trials(parent.specs, [
                    workload.Fault(each.spec, each.point.time)
                    for each in candidates]):
                point, mutation, attempt = by_spec[fault.spec]
                tried = Input(parent.scenario, (*parent.faults, Fault(
                    fault.spec, point.site.stack, mutation.lie)))
                symptom = next(booted.judge.symptoms(trial, tried), None)
                new = bool(symptom and self._suspect(symptom, tried))
                new |= bool(self._keep(tried, trial,
                                       None if symptom else point.time,
                                       entry.cost))
                with self._lock:
                    attempt = attempt._replace(new=new,
                                               key=symptom and symptom.key)
                    self._planner.note_result(attempt)
                    self._add(attempt)
                if self._is_over():
                    break

    def _new_scenario(self, scenario: Scenario) -> None:
        """A variant that reaches no new code still gets one batch."""
        with self._machines.get(scenario), self._lock:
            entry = self._fresh.pop(scenario.name, None)
            candidates = (self._planner.take(entry)
                          if entry and scenario not in self._first else [])
        if entry and candidates:
            self._batch(entry, candidates[:len(candidates) // 3])

    def _settle(self, suspect: Suspect) -> None:
        if finding := self._triage.settle(suspect):
            self._add(finding)
        with self._lock:
            self._pending.discard(suspect.key)

    def _next_variant(self) -> Scenario:
        """If the user has fixed all that could vary, none is new."""
        for _, scenario in zip(range(10_000), self._variants):
            if scenario.name not in self._corpus.surveys:
                break
        return scenario

    def _next_job(self) -> tuple[str, Callable[[], None]] | None:
        """The job's account in `_spent`, and the job."""
        if self._suspects:
            return 'triage', functools.partial(self._settle,
                                               self._suspects.popleft())
        if self._is_over():
            return None
        share = _FIRST_SHARE if self._waiting else _SCENARIO_SHARE
        if self._spent['scenarios'] > share * (self._spent['scenarios']
                                               + self._spent['trials']):
            if batch := self._planner.next(self._machines):
                return 'trials', functools.partial(self._batch, *batch)
        if len(self._waiting) == 1:
            self._spent.clear()
        scenario = (self._waiting.popleft() if self._waiting
                    else self._next_variant())
        if scenario.name not in self._corpus.surveys:
            return 'scenarios', functools.partial(self._new_scenario, scenario)
        batch = self._planner.next(self._machines)
        return batch and ('trials', functools.partial(self._batch, *batch))

    def _count_failure(self, error: Error) -> None:
        """One job that fails does not end the search, but many in a row do."""
        with self._lock:
            self._failures += 1
            if self._failures > _MAX_FAILURES:
                raise error
            self._on_note(f'the search goes on after this: {error}')

    def _work(self, _: int) -> None:
        while True:
            with self._lock:
                job = self._next_job()
            if not job:
                return
            start = time.monotonic()
            try:
                job[1]()
            except Error as error:
                self._pool.check()
                # Until one scenario has run, the options are likely to blame.
                if error.status == Status.OUTPUT or not self._corpus.surveys:
                    raise
                self._count_failure(error)
            else:
                self._failures = 0
            self._spent[job[0]] += time.monotonic() - start

    def run(self, is_over: Callable[[], bool]) -> None:
        """Search until is_over(), and then settle the last suspects."""
        self._is_over = is_over
        jobs = self._options.jobs
        try:
            self._pool.run(self._work, range(jobs), jobs, lambda _: None)
        finally:
            self._machines.close()
