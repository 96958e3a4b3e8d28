# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's options for runs that repeat, and those that a rerun keeps."""

import re
from collections.abc import Iterator, Sequence

from ..errors import Error, Status
from ..qemu.properties import split

# These only watch a run, and a rerun has its own; True if one takes a value.
_OBSERVER_OPTIONS = {
    'd': True, 'D': True, 'trace': True, 'dfilter': True, 'msg': True,
    'qmp': True, 'qmp-pretty': True, 'monitor': True, 'pidfile': True,
    'S': False}
# These have inputs that QEMU would not log, or replace our own options.
_UNRECORDABLE = {'nic', 'net', 'gdb', 's', 'icount', 'rtc', 'smp', 'loadvm',
                 'incoming'}
# A link's window follows from the type of its netdev.  None gets a frame.
_UNCONNECTED_NETDEVS = {
    'stream': 'stream,addr.type=unix,addr.path=/dev/null',
    'dgram': 'dgram,local.type=inet,local.host=127.0.0.1,local.port=0,'
             'remote.type=inet,remote.host=127.0.0.1,remote.port=0',
}
_UNCONNECTED_ETHERNET = 'user,restrict=on'


def _options(args: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """The name of each option, and its words."""
    words = iter(args)
    for word in words:
        name = word.lstrip('-') if word.startswith('-') else ''
        if (_OBSERVER_OPTIONS.get(name)
                or name in ('netdev', 'device', 'append')):
            yield name, [word, next(words, '')]
        else:
            yield name, [word]


def _netdev(text: str) -> tuple[str, str]:
    """Its type and its ID."""
    values = dict(re.findall(r'(?:^|,)(type|id)=([\w.-]+)', re.sub(
        r'^(?=[\w-]+,)', 'type=', text.replace(',,', ''))))
    if 'id' not in values or 'type' not in values:
        raise Error(Status.USAGE, 'a journal needs each -netdev in the form '
                    f'TYPE,id=ID,...; not {text!r}')
    return values['type'], values['id']


def netdev_ids(args: Sequence[str]) -> list[str]:
    return [_netdev(words[1])[1] for name, words in _options(args)
            if name == 'netdev']


def check_recordable(args: Sequence[str]) -> None:
    for name, _ in _options(args):
        if name in _UNRECORDABLE:
            raise Error(Status.USAGE,
                        f"QEMU's -{name} does not go with a journal")


def without_outputs(properties: str) -> str:
    """A rerun must not write over the files of the run that it repeats."""
    return ','.join(part for part in split(properties)
                    if not part.startswith(('capture=', 'record=')))


def for_rerun(args: Sequence[str]) -> list[str]:
    """The same machine, with nothing that watches it and no network."""
    kept = []
    for name, words in _options(args):
        if name == 'netdev':
            kind, netdev = _netdev(words[1])
            backend = _UNCONNECTED_NETDEVS.get(kind, _UNCONNECTED_ETHERNET)
            words[1] = f'{backend},id={netdev}'
        elif name == 'device':
            words[1] = without_outputs(words[1])
        if name not in _OBSERVER_OPTIONS:
            kept += words
    return kept
