# SPDX-License-Identifier: GPL-2.0-or-later
"""One part of a sweep, a self-test or a search, for a job runner to spread."""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

_T = TypeVar('_T')
MAX_SHARDS = 1000


class Shard(NamedTuple):
    """Number `number` of `total`, counted from 1."""

    number: int = 1
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r'\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*', text)
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
            raise ValueError(f'{text!r} is not I/N, with I from 1 to N and N '
                             f'up to {MAX_SHARDS}')
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f'{self.number}/{self.total}'

    def has(self, name: str) -> bool:
        """This suits items whose order may differ from shard to shard."""
        return zlib.crc32(name.encode(
            errors='replace')) % self.total == self.number - 1

    def take(self, items: Sequence[_T]) -> list[_T]:
        return list(items[self.number - 1::self.total])


class Part(NamedTuple):
    """For a report: its shard, and a digest of what all shards share."""

    shard: Shard = Shard()
    run: str = ''

    def json(self) -> dict[str, str]:
        return {'shard': str(self.shard), 'run': self.run}
