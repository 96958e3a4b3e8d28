# SPDX-License-Identifier: GPL-2.0-or-later
"""Check a user's QEMU options for a journal, and adapt them for a rerun."""

import re
from collections.abc import Iterator, Sequence

from ..errors import Error, Status
from ..qemu.properties import split

# Options that only observe a run, and that a rerun drops.  The value is
# whether the option takes an argument.
_OBSERVER_OPTIONS = {
    'd': True, 'D': True, 'trace': True, 'dfilter': True, 'msg': True,
    'qmp': True, 'qmp-pretty': True, 'monitor': True, 'pidfile': True,
    'S': False}
# Options that bring input which QEMU would not log, or that would override the
# launcher's.
_UNRECORDABLE = {'nic', 'net', 'gdb', 's', 'icount', 'rtc', 'smp', 'loadvm',
                 'incoming'}
# A rerun's netdevs, by the type of the original; none receives a frame.  The
# type is kept because an InfiniBand link's window size depends on it.
_UNCONNECTED_NETDEVS = {
    'stream': 'stream,addr.type=unix,addr.path=/dev/null',
    'dgram': 'dgram,local.type=inet,local.host=127.0.0.1,local.port=0,'
             'remote.type=inet,remote.host=127.0.0.1,remote.port=0',
}
_UNCONNECTED_ETHERNET = 'user,restrict=on'


def _options(args: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield each option's name, and its words on the command line."""
    words = iter(args)
    for word in words:
        name = word.lstrip('-') if word.startswith('-') else ''
        if (_OBSERVER_OPTIONS.get(name)
                or name in ('netdev', 'device', 'append')):
            yield name, [word, next(words, '')]
        else:
            yield name, [word]


def _netdev(text: str) -> tuple[str, str]:
    """The type and the ID in an argument of -netdev."""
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
    """Drop capture= and record=, lest a rerun overwrite the run's files."""
    return ','.join(part for part in split(properties)
                    if not part.startswith(('capture=', 'record=')))


def for_rerun(args: Sequence[str]) -> list[str]:
    """The options without observers or outputs, and with no connection."""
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
