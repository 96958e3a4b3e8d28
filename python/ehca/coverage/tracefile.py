# SPDX-License-Identifier: GPL-2.0-or-later
"""Counts of lines and functions, and their text in lcov's format.

A module is what lcov calls a test.  Bad contents raise ValueError.
"""

import collections
import dataclasses
import re
from collections.abc import Iterator, Mapping

_NUMBER = r'(\d{1,20})'
# lcov 2 adds a function's last line, and a line may have a checksum.
_FIELDS = {'FN': re.compile(rf'{_NUMBER},(?:\d+,)?(.+)', re.ASCII),
           'FNDA': re.compile(rf'{_NUMBER},(.+)', re.ASCII),
           'DA': re.compile(rf'{_NUMBER},{_NUMBER}(?:,.*)?', re.ASCII)}
# lcov has no field for Source.size and Source.bytes_run, so a comment has.
_BYTES = re.compile(rf'#BYTES:{_NUMBER},([0-9a-f]+)', re.ASCII)
# The totals are computed anew, and branches are not kept.
_IGNORED = {'FNF', 'FNH', 'LF', 'LH', 'BRDA', 'BRF', 'BRH', 'VER'}


@dataclasses.dataclass
class Source:
    """A source file.  Without debug information, a module has one, with no
    lines."""

    lines: collections.Counter[int] = dataclasses.field(
        default_factory=collections.Counter)
    calls: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter)
    # The first line of each function
    starts: dict[str, int] = dataclasses.field(default_factory=dict)
    # For x86 code without lines: its size, and a bit for each byte that ran
    size: int = 0
    bytes_run: int = 0

    def functions(self) -> list[str]:
        return sorted(self.starts, key=lambda name: (self.starts[name], name))

    def add(self, other: 'Source') -> None:
        self.lines.update(other.lines)
        self.calls.update(other.calls)
        self.starts.update(other.starts)
        self.size = other.size
        self.bytes_run |= other.bytes_run


# A module's source files, by path
Sources = dict[str, Source]


def same_code(one: Sources, other: Sources) -> bool:
    """Whether both have the same files, lines and functions."""
    return one.keys() == other.keys() and all(
        source.lines.keys() == other[path].lines.keys()
        and source.starts == other[path].starts
        and source.size == other[path].size
        for path, source in one.items())


def _record(module: str, path: str, source: Source) -> Iterator[str]:
    names = source.functions()
    yield f'TN:{module}'
    yield f'SF:{path}'
    yield from (f'FN:{source.starts[name]},{name}' for name in names)
    yield from (f'FNDA:{source.calls[name]},{name}' for name in names)
    yield f'FNF:{len(names)}'
    yield f'FNH:{len(+source.calls)}'
    yield from (f'DA:{line},{count}'
                for line, count in sorted(source.lines.items()))
    yield f'LF:{len(source.lines)}'
    yield f'LH:{len(+source.lines)}'
    if source.size:
        yield f'#BYTES:{source.size},{source.bytes_run:x}'
    yield 'end_of_record'


def text(modules: Mapping[str, Sources]) -> str:
    return ''.join(f'{row}\n' for module, sources in modules.items()
                   for path, source in sorted(sources.items())
                   for row in _record(module, path, source))


def _add_field(source: Source, key: str, value: str) -> bool:
    match = _FIELDS[key].fullmatch(value)
    if not match or key == 'FNDA' and match[2] not in source.starts:
        return False
    number = int(match[1])
    if key == 'FN':
        source.starts[match[2]] = number
    elif key == 'FNDA':
        source.calls[match[2]] += number
    else:
        source.lines[number] += int(match[2])
    return True


def _add_bytes(source: Source, row: str) -> bool:
    match = _BYTES.fullmatch(row)
    if not match or int(match[2], 16).bit_length() > int(match[1]):
        return False
    source.add(Source(size=int(match[1]), bytes_run=int(match[2], 16)))
    return True


def parse(contents: str) -> dict[str, Sources]:
    modules: dict[str, Sources] = {}
    module, source = '', None
    for number, row in enumerate(map(str.strip, contents.splitlines()), 1):
        key, _, value = row.partition(':')
        if key == '#BYTES' and source and _add_bytes(source, row):
            continue
        if not row or source and key in _IGNORED or (
                row.startswith('#') and key != '#BYTES'):
            continue
        if key == 'TN' and not source:
            module = value
        elif key == 'SF' and value and not source:
            source = modules.setdefault(module, {}).setdefault(value, Source())
        elif row == 'end_of_record' and source:
            source = None
        elif not (source and key in _FIELDS
                  and _add_field(source, key, value)):
            raise ValueError(f"line {number} is not in lcov's format: "
                             f'{row[:40]!r}')
    if source:
        raise ValueError('cut short: the last record has no end_of_record')
    if not modules:
        raise ValueError('has no coverage records')
    return modules
