# SPDX-License-Identifier: GPL-2.0-or-later
"""Reject a Config whose fields are out of range or contradict each other."""

import re
import unicodedata
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .errors import Error, Status
from .fabric import umad
from .hardware import CARDS, EHCA, STOCK
from .qemu.properties import has_property

if TYPE_CHECKING:
    from .config import Config

SUBNET_MANAGERS = ('builtin', 'opensm', 'none')
# A pSeries machine's memory is a multiple of this.
MEMORY_BLOCK_MIB = 256
MAX_DISKS = 8
SWITCH_GUID_PREFIX = 0x0200ec01
# A port's table has 16 P_Keys, of which one is the default.
MAX_PKEYS = 15
_PARTITION_BITS = 0x7fff
_NEED_A_KERNEL = ('debuginfo', 'module_folders', 'with_modules', 'root',
                  'overlays', 'disks', 'cover', 'watch_memory')
_LISTS = ('debuginfo', 'allow', 'module_folders', 'with_modules', 'overlays',
          'disks', 'cover')


def invisible(text: str) -> str | None:
    """The first character that looks like a space or nothing, by name."""
    for character in text:
        if not (character.isascii() or character.isprintable()
                or unicodedata.category(character) == 'Cs'):
            return (f'U+{ord(character):04X} '
                    + unicodedata.name(character, '')).strip()
    return None


def check(config: 'Config') -> None:
    """Raise Status.USAGE at the first mistake.  Reads no file."""
    if config.memory < 1 or config.memory % MEMORY_BLOCK_MIB:
        raise Error(Status.USAGE, 'the memory must be a positive multiple '
                    f'of {MEMORY_BLOCK_MIB} MiB, not {config.memory}')
    if not (isinstance(config.guid_prefix, int)
            and 0 < config.guid_prefix < 1 << 32
            and config.guid_prefix != SWITCH_GUID_PREFIX):
        raise Error(Status.USAGE, 'the prefix of the GUIDs must be a number '
                    "of 32 bits, and neither 0 nor the switches', which is "
                    f'{SWITCH_GUID_PREFIX:#010x}')
    _check_cards(config)
    _check_host_tools(config)
    _check_pkeys(config)
    _check_repeatable(config)
    _check_files(config)
    _check_texts(config)


def _check_cards(config: 'Config') -> None:
    for name in 'cards', 'kernels':
        nodes = getattr(config, name)
        if not (isinstance(nodes, Mapping) and all(
                isinstance(node, int) and node > 0 for node in nodes)):
            raise Error(Status.USAGE, f'the keys of Config.{name} must be '
                        'numbers of nodes, from 1')
    for card in config.card, *config.cards.values():
        if not isinstance(card, str) or card not in CARDS:
            raise Error(Status.USAGE, f'there is no card {card!r}; choose '
                        + ' or '.join(CARDS))
    for node, kernel in config.kernels.items():
        if not kernel:
            raise Error(Status.USAGE, f"the path for node {node}'s kernel is "
                        'empty')
        if kernel == STOCK and config.cards.get(node,
                                                config.card) == EHCA.name:
            raise Error(Status.USAGE, "the stock kernel has no driver for "
                        f"node {node}'s eHCA; add --card {node}=ipath")
    for fault in config.faults if config.record is not None else ():
        if re.search(r'(?i)(^|,)\s*(alloc|at)\s*=', fault):
            raise Error(Status.USAGE, f'--record does not go with {fault!r}, '
                        'as a replay has no guest whose stack it could read')
    if config.record is not None and config.cards.get(
            1, config.card) != EHCA.name:
        raise Error(Status.USAGE, "--record writes an eHCA's hcalls, and does "
                    'not go with the InfiniPath; --capture writes its packets')


def _check_files(config: 'Config') -> None:
    for name in _LISTS:
        if not isinstance(getattr(config, name), (list, tuple)):
            raise Error(Status.USAGE, f'Config.{name} must be a list')
    for name in _NEED_A_KERNEL:
        if getattr(config, name) and not config.has_linux:
            raise Error(Status.USAGE, f'Config.{name} needs a kernel')
    if config.cover and config.coverage is None:
        raise Error(Status.USAGE, '--cover needs --coverage')
    if '' in config.cover:
        raise Error(Status.USAGE, "--cover needs a module's name")
    for name in 'out', 'timeline', 'coverage', *_NEED_A_KERNEL:
        value = getattr(config, name)
        if '' in (value if name in _LISTS else [value]):
            raise Error(Status.USAGE, f'the path for {name} is empty')
    if len(config.disks) > MAX_DISKS:
        raise Error(Status.USAGE, f'there can be up to {MAX_DISKS} disks')
    if config.keep_output < 1:
        raise Error(Status.USAGE, 'Config.keep_output must be 1 or more')


def _check_texts(config: 'Config') -> None:
    """Text that is pasted from a page may have characters that none sees."""
    for what, texts in [('fault', config.faults),
                        ('module parameter', config.params),
                        ('module', [*config.extra_modules, *config.cover]),
                        ('kernel command line', config.append)]:
        for text in texts:
            if character := invisible(text):
                raise Error(Status.USAGE, f'the {what} {text!r} has the '
                            f'invisible character {character}')
    for pattern in config.allow:
        try:
            if re.compile(pattern).search(''):
                raise re.error('it matches anything')
        except (re.error, RecursionError, OverflowError) as error:
            raise Error(Status.USAGE,
                        f'cannot allow {pattern!r}: {error}') from error


def _check_host_tools(config: 'Config') -> None:
    if config.sm not in SUBNET_MANAGERS:
        raise Error(Status.USAGE, f'there is no subnet manager {config.sm!r}; '
                    f"choose one of {', '.join(SUBNET_MANAGERS)}")
    if config.sm != 'opensm' and (config.partitions is not None
                                  or config.opensm_args or config.opensm_log):
        raise Error(Status.USAGE, "partitions and OpenSM's options need "
                    '--sm opensm')
    if config.fabric is not None:
        umad.check_name(config.fabric)
    if (config.sm == 'opensm' or config.fabric) and (
            config.deterministic or config.record is not None):
        raise Error(Status.USAGE, 'OpenSM and the diagnostics are not '
                    'deterministic; record the run with --journal')


def _check_pkeys(config: 'Config') -> None:
    if not (isinstance(config.pkeys, (list, tuple))
            and all(isinstance(pkey, int) for pkey in config.pkeys)):
        raise Error(Status.USAGE, 'Config.pkeys must be a list of numbers')
    if config.pkeys and config.sm != 'builtin':
        raise Error(Status.USAGE, '--pkey is for the built-in subnet manager; '
                    'OpenSM takes --partitions')
    if len(config.pkeys) > MAX_PKEYS:
        raise Error(Status.USAGE, f'there can be up to {MAX_PKEYS} P_Keys')
    seen = {_PARTITION_BITS}
    for pkey in config.pkeys:
        partition = pkey & _PARTITION_BITS
        if not partition or not 0 < pkey <= 0xffff:
            raise Error(Status.USAGE,
                        f'{pkey:#x} is not a P_Key such as 0x8001')
        if partition in seen:
            raise Error(Status.USAGE, 'the subnet already has the partition '
                        f'of P_Key {pkey:#x}')
        seen.add(partition)


def has_netdev(config: 'Config') -> bool:
    """Whether an adapter has a link to another process."""
    return any(has_property(properties, name) for properties in config.adapters
               for name in ('netdev', 'netdev2'))


def _check_repeatable(config: 'Config') -> None:
    """The limits of a deterministic run, and of a run with a journal."""
    if config.commands and not (config.deterministic and config.has_linux):
        raise Error(Status.USAGE, 'Config.commands needs a kernel and '
                    'deterministic=True')
    if config.cpus > 1 and (config.deterministic
                            or config.journal is not None):
        raise Error(Status.USAGE, '--deterministic and --journal allow only '
                    "one CPU, as the host's scheduling of several varies")
    if config.deterministic and has_netdev(config):
        raise Error(Status.USAGE, '--deterministic does not go with several '
                    'processes (nodes, switches or a netdev); record the run '
                    'with --journal')
    if config.disks and (config.deterministic or config.journal is not None):
        raise Error(Status.USAGE, '--disk does not go with --deterministic or '
                    "--journal, as a run changes the disk's image")
    if config.deterministic and config.gateway:
        raise Error(Status.USAGE, "the host's network is not "
                    'deterministic; record the run with --journal')
    if config.journal is not None:
        for option, given in [('--deterministic', config.deterministic),
                              ('--record', config.record is not None)]:
            if given:
                raise Error(Status.USAGE,
                            f'--journal does not go with {option}')
        if config.gdb_socket:
            raise Error(Status.USAGE, '--journal does not go with --gdb, as '
                        "QEMU does not log gdb's changes; give --gdb to "
                        '"ehca-run rerun"')
