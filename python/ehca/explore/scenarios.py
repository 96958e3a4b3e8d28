# SPDX-License-Identifier: GPL-2.0-or-later
"""The scenarios that a search boots, in their order."""

import dataclasses
import itertools
import random
from collections.abc import Iterator, Sequence

from ..launch import LinuxLaunch
from ..linux import parameters
from ..shards import Shard
from . import workloads
from .inputs import Scenario


class Scenarios:
    """Whatever the user has set for the guest is not varied."""

    def __init__(self, launch: LinuxLaunch, first: Sequence[Scenario],
                 shard: Shard, chance: random.Random) -> None:
        """`first` has a scenario for each workload."""
        config, selection = launch.config, launch.selection
        self._shard, self._chance = shard, chance
        self._adapters = (workloads.ADAPTERS[config.card]
                          if tuple(config.adapters) == ('',) else [()])
        self.first = [dataclasses.replace(each, adapters=self._adapters[0])
                      for each in first]
        given = {setting.partition('=')[0] for _, setting
                 in parameters.parse_all(config.params, selection.driver)}
        self._settings = [
            f'{name}={value}' for value in workloads.PARAMETER_VALUES
            for name in sorted(selection.modules[selection.driver].parameters
                               - given)]
        self._varies_timing = config.timing is None and config.seed is None
        self._can_poison = (b'slub_debug' in launch.kernel.data and not any(
            '_debug' in words for words in config.append))

    def _any(self) -> Scenario:
        return self._chance.choice(self.first[1:] or self.first)

    def _timed(self, scenario: Scenario) -> Scenario:
        return dataclasses.replace(
            scenario, seed=self._chance.randrange(1, 1000)
            if self._varies_timing else None)

    def _single_changes(self) -> list[Scenario]:
        replace = dataclasses.replace
        series = [
            [replace(each, poison=True) for each in self.first
             if self._can_poison],
            [replace(self._any(), params=(each,))
             for each in self._shard.take(self._settings)],
            [replace(self._any(), adapters=each)
             for each in self._adapters[1:]],
            list(map(self._timed, self._shard.take(self.first)))]
        return list(filter(None, itertools.chain.from_iterable(
            itertools.zip_longest(*series))))

    def _random(self) -> Scenario:
        chance = self._chance
        return dataclasses.replace(
            self._timed(self._any()), adapters=chance.choice(self._adapters),
            poison=self._can_poison and chance.random() < 0.5,
            params=tuple({each.partition('=')[0]: each for each in
                          chance.sample(self._settings, min(
                              chance.randrange(3), len(self._settings)))
                          }.values()))

    def variants(self) -> Iterator[Scenario]:
        """First each change by itself, and then random ones without end."""
        yield from self._single_changes()
        while True:
            yield self._random()
