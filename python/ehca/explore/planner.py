# SPDX-License-Identifier: GPL-2.0-or-later
"""Choose the trials that are the most unlike those that have been tried."""

import collections
import functools
import heapq
import math
import random
from collections.abc import Container, Iterator
from typing import NamedTuple

from ..shards import Shard
from ..trials import sites
from ..trials.sites import Point, Site
from . import mutations
from .corpus import Attempt, Entry
from .inputs import digest
from .mutations import Mutation

# How many trials share one machine that goes from fault to fault
BATCH = 24
# Weights, besides the mutation's own.  The first is for the layers above the
# driver, and the second for a trial that another shard will get to.
_UPPER_LAYER, _OTHER_SHARD = 0.6, 0.001
# The weight of each fault that an entry has already
_FURTHER_FAULT = 0.7
# A boot costs about as much as this share of a batch.
_BOOT = 0.4
# An entry is judged anew until it stays ahead, but only this many for a batch.
_MAX_JUDGED = 12


class Candidate(NamedTuple):
    point: Point
    mutation: Mutation
    attempt: Attempt

    @property
    def spec(self) -> str:
        return f'{self.mutation.template},{self.point.aim}'


@functools.lru_cache(maxsize=1 << 16)
def _names(site: Site) -> tuple[str, str]:
    """The digests of a site, and of its innermost frame."""
    return (digest(site.kind, site.what, site.stack),
            digest(site.kind, site.what, site.callers[:1]))


class Planner:
    """Ranks the untried faults of each entry.  It is not thread-safe."""

    def __init__(self, card: str, driver: str, lies: bool, shard: Shard,
                 chance: random.Random) -> None:
        self._card, self._driver, self._lies = card, driver, lies
        self._shard, self._chance = shard, chance
        self._done: set[tuple[str, ...]] = set()
        # How often each site, place, context and template, and each pair of
        # a template and one of the others, has been tried
        self._tried: collections.Counter[object] = collections.Counter()
        self._successes: collections.Counter[str] = collections.Counter()
        # Each entry under the negative of its last known promise, which only
        # falls as more is tried
        self._queue: list[tuple[float, int, Entry]] = []
        self._serial = 0

    def add(self, entry: Entry, promise: float = float('inf')) -> None:
        if entry.points:
            self._serial += 1
            heapq.heappush(self._queue, (-promise, self._serial, entry))

    def note_tried(self, attempt: Attempt) -> None:
        template = attempt.template
        self._done.add(attempt[:4])
        self._tried.update([template, attempt.site, (template, attempt.place),
                            (template, attempt.context)])

    def note_result(self, attempt: Attempt) -> None:
        self._successes[attempt.template] += attempt.new

    def _score(self, mutation: Mutation, site: str, place: str,
               context: str) -> float:
        template, tried = mutation.template, self._tried
        success = ((1 + self._successes[template])
                   / (1 + tried.get(template, 0) / 10))
        return (mutation.weight * min(max(success, 0.2), 2)
                / (1 + tried.get(site, 0) / 8)
                / math.pow(1 + tried.get((template, place), 0), 0.7)
                / math.pow(1 + tried.get((template, context), 0), 2))

    def _candidates(self, entry: Entry) -> Iterator[tuple[float, Candidate]]:
        """The best one for each site and mutation."""
        name, seen = entry.input.name, set()
        for point in entry.points:
            site, place = _names(point.site)
            context = site + 'p' * entry.input.scenario.poison
            frame = next(filter(sites.module, point.site.stack), None)
            weight = (1 if frame is None or sites.module(frame) == self._driver
                      else _UPPER_LAYER)
            if not self._shard.has(site):
                weight *= _OTHER_SHARD
            for mutation in mutations.at(self._card, point.site.kind,
                                         point.site.what, self._lies):
                template = mutation.template
                if ((site, template) not in seen and
                        (name, template, site, point.aim) not in self._done):
                    seen.add((site, template))
                    yield (weight * self._chance.uniform(0.8, 1) * self._score(
                        mutation, site, place, context), Candidate(
                            point, mutation, Attempt(
                                name, template, site, point.aim, place,
                                context, False, None)))

    def _best(self, entry: Entry) -> list[tuple[float, Candidate]]:
        """One batch of candidates, less those far worse than the best."""
        best = heapq.nlargest(BATCH, self._candidates(entry),
                              key=lambda each: each[0])
        return [each for each in best if each[0] > best[0][0] / 8]

    def take(self, entry: Entry) -> list[Candidate]:
        return self._claim(self._best(entry))

    def _claim(self, best: list[tuple[float, Candidate]]) -> list[Candidate]:
        for _, candidate in best:
            self.note_tried(candidate.attempt)
        return [candidate for _, candidate in best]

    def next(self,
             booted: Container[str]) -> tuple[Entry, list[Candidate]] | None:
        """`booted` has the names of the scenarios that need no boot."""
        judged: list[tuple[float, Entry, list[tuple[float, Candidate]]]] = []
        while self._queue and len(judged) < _MAX_JUDGED and not any(
                promise >= -self._queue[0][0] for promise, *_ in judged):
            *_, entry = heapq.heappop(self._queue)
            if best := self._best(entry):
                # The machine that goes from fault to fault costs two trials.
                trials = len(best) + 2 + _BOOT * BATCH * (
                    entry.input.scenario.name not in booted)
                judged.append((sum(score for score, _ in best) / trials
                               / entry.cost ** 0.5
                               * _FURTHER_FAULT ** len(entry.input.faults),
                               entry, best))
        for promise, entry, _ in judged:
            self.add(entry, promise)
        if not judged:
            return None
        _, entry, best = max(judged, key=lambda each: each[0])
        return entry, self._claim(best)
