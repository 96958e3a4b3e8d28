# SPDX-License-Identifier: GPL-2.0-or-later
"""The folder in which a search keeps all that it has done.

corpus.json says what was searched.  Each run adds a log of its own, with one
JSON object for each line, and never changes a line.  So a run that is killed
loses at most its unfinished line, and folders are merged by copying logs.
"""

import collections
import dataclasses
import json
import os
import secrets
import time
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import files, outputs
from ..coverage.counters import Instruction
from ..errors import Error, Status
from ..trials.sites import Point
from ..trials.snapshot import Clock
from . import records
from .inputs import Input
from .symptoms import Kind, Symptom

FORMAT, VERSION = 'ehca-corpus', 1
INDEX, _LOGS = 'corpus.json', 'log-*.jsonl'
_MAX_INDEX, _MAX_LOG = files.MIB, 2 * files.GIB
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


class Subject(NamedTuple):
    """What is searched.  `size` counts the driver's lines, or its bytes."""

    kernel: str
    driver: str
    # Of the kernel, the modules and the guest's options
    digest: str
    unit: str
    size: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entry:
    """An input that has reached new code."""

    input: Input
    # The new instructions, by module
    code: Mapping[str, Sequence[Instruction]]
    # The numbers of the driver's lines that those belong to
    lines: Sequence[int]
    # Where a further fault can go
    points: Sequence[Point]
    # About how many seconds a trial of it takes
    cost: float


class Survey(NamedTuple):
    """What a scenario's run with no fault has shown."""

    scenario: str
    start_time: int
    limit: Clock
    seconds: float
    # Without their reports
    usual: Sequence[Symptom]


class Attempt(NamedTuple):
    """One trial: a mutation of an entry, and the key of its symptom."""

    entry: str
    template: str
    site: str
    aim: str
    # Names for the site's innermost frame, and for the site with the poison
    place: str
    context: str
    new: bool
    key: str | None


class Suspect(NamedTuple):
    """A symptom that has yet to be shrunk and run again."""

    key: str
    input: Input


@dataclasses.dataclass(frozen=True, kw_only=True)
class Finding:
    key: str
    kind: Kind
    title: str
    function: str
    module: str
    # FILE:LINE, or '' without debug information
    source: str
    report: Sequence[str]
    input: Input
    # The plain ehca-run command, the status that it gave, and whether that
    # was this failure
    command: Sequence[str]
    status: int
    repeats: bool
    # The name of the suspect's input
    suspect: str


Record = Entry | Survey | Attempt | Suspect | Finding
_TYPES = {kind.__name__.lower(): kind for kind in typing.get_args(Record)}


def read_subject(folder: Path) -> Subject:
    path = folder / INDEX
    try:
        index = json.loads(files.read(path, _MAX_INDEX))
        if index['format'] != FORMAT:
            raise ValueError('not the index of a corpus')
        if index['version'] != VERSION:
            raise ValueError(f"the corpus has version {index['version']!r}, "
                             f'and this launcher knows only {VERSION}')
        return records.load(Subject, [index['subject'][name]
                                      for name in Subject._fields])
    except (OSError, *_DAMAGE) as error:
        raise Error(Status.USAGE, f'{path}: ' + (
            files.cause(error) if isinstance(error, (OSError, ValueError))
            else 'not the index of a corpus')) from error


class Corpus:
    """The sum of a folder's logs.  It is not thread-safe."""

    def __init__(self, folder: Path, subject: Subject) -> None:
        """This creates the folder if need be."""
        self.folder, self.subject = folder, subject
        self._create()
        self.entries: dict[str, Entry] = {}
        self.surveys: dict[str, Survey] = {}
        self.attempts: list[Attempt] = []
        self.suspects: list[Suspect] = []
        self.findings: dict[str, Finding] = {}
        # The suspects' inputs that have been shrunk, with their keys
        self.settled: set[tuple[str, str]] = set()
        self.hits: collections.Counter[str] = collections.Counter()
        # The second of the search at which each entry and each key came
        self.found_at: dict[str, float] = {}
        self.seconds = 0.0
        self._log: outputs.Stream | None = None
        self._failure = ''
        for path in sorted(folder.glob(_LOGS)):
            self._read(path)
        self._start = time.monotonic() - self.seconds

    def _create(self) -> None:
        folder, index = self.folder, self.folder / INDEX
        if not index.exists():
            try:
                folder.mkdir(parents=True, exist_ok=True)
                # Another shard may be creating the same folder.
                others = [name for name in os.listdir(folder)
                          if not name.startswith('.')]
            except OSError as error:
                raise Error(Status.USAGE,
                            f'{folder}: {files.cause(error)}') from error
            if others and INDEX not in others:
                raise Error(Status.USAGE, f'{folder} has files, but no '
                            f'{INDEX}; a corpus needs a folder of its own')
            outputs.replace(index, json.dumps({
                'format': FORMAT, 'version': VERSION,
                'subject': self.subject._asdict()}, indent=2).encode() + b'\n')
        if read_subject(folder).digest != self.subject.digest:
            raise Error(Status.USAGE, f'{folder} is the corpus of another '
                        "kernel, other modules or other guest's options; "
                        'give --corpus a new folder')

    def _read(self, path: Path) -> None:
        number = 0
        try:
            *lines, _unfinished = files.read(path, _MAX_LOG).split(b'\n')
            for number, line in enumerate(lines, 1):
                fields = json.loads(line)
                record = records.load(_TYPES[fields['type']], fields['data'])
                self._take(record, records.load(float, fields['seconds']))
        except OSError as error:
            raise Error(Status.USAGE,
                        f'{path}: {files.cause(error)}') from error
        except _DAMAGE as error:
            raise Error(Status.USAGE, f'{path}: line {number} is damaged: '
                        f'{error}') from error

    def _note(self, name: str, seconds: float) -> None:
        self.found_at[name] = min(seconds, self.found_at.get(name, seconds))

    def _take(self, record: Record, seconds: float) -> None:
        self.seconds = max(self.seconds, seconds)
        match record:
            case Entry():
                # Two shards may each find a part of an input's code new.
                name = record.input.name
                name += "'" * sum(each.startswith(name)
                                  for each in self.entries)
                self.entries[name] = record
                self._note(name, seconds)
            case Survey():
                self.surveys[record.scenario] = record
            case Attempt():
                self.attempts.append(record)
                self.hits.update(filter(None, [record.key]))
            case Suspect():
                self.suspects.append(record)
                self._note(record.key, seconds)
            case Finding():
                self._note(record.key, seconds)
                self.settled.add((record.key, record.suspect))
                self.findings[record.key] = min(
                    self.findings.get(record.key, record), record,
                    key=lambda each: (not each.repeats, each.input.size))

    def _fail(self, message: str) -> None:
        self._failure = message

    def add(self, record: Record) -> None:
        seconds = round(time.monotonic() - self._start, 2)
        path = self.folder / _LOGS.replace('*', secrets.token_hex(8))
        try:
            self._log = self._log or outputs.Stream(path, self._fail)
        except OSError as error:
            raise Error(Status.OUTPUT, outputs.failure(path, error)) from error
        self._take(record, seconds)
        self._log.write(records.dumps(
            {'type': type(record).__name__.lower(), 'seconds': seconds,
             'data': record}).encode() + b'\n')
        if self._failure:
            raise Error(Status.OUTPUT, self._failure)

    def close(self) -> None:
        if self._log:
            self._log.close()


def merge(sources: Sequence[Path], target: Path) -> Corpus:
    """Copy the logs of some corpora into another, which may be one of them."""
    subject = read_subject(sources[0])
    for source in sources:
        if read_subject(source).digest != subject.digest:
            raise Error(Status.USAGE, f'{source} and {sources[0]} are of '
                        "different kernels, modules or guest's options")
    for folder in *sources, target:
        Corpus(folder, subject)
    for path in [path for source in sources for pattern in (_LOGS, '*.ko')
                 for path in source.glob(pattern)]:
        copy = target / path.name
        # A log only ever grows.
        if not copy.exists() or copy.stat().st_size < path.stat().st_size:
            outputs.replace(copy, path.read_bytes())
    return Corpus(target, subject)
