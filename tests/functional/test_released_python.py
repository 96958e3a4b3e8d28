# SPDX-License-Identifier: GPL-2.0-or-later
"""The Python names that release 0.1 documents; needs no emulator.

A later release may add names, fields and optional parameters, but every row
here must stay true.
"""

import dataclasses
import inspect
import operator
import typing

import pytest

import ehca
from ehca import (Cluster, Config, Error, Guest, Journal, Kernel, Machine,
                  Rerun, Result, Status)
from ehca.migration import migrate

# The manual shows its methods, but not the module that it is in.
OpenSM = typing.get_type_hints(Cluster.opensm.fget)['return']

CONFIG_DEFAULTS = dict(
    kernel=None, adapters=('',), cpus=1, memory=512, cpu=None, firmware=None,
    qmp_socket=None, gdb_socket=None, qemu_args=(), hang_timeout=90,
    capture=None, gateway=False, sm='builtin', fabric=None, partitions=None,
    opensm_args=(), opensm_log=None, faults=(), check=None, timing=None,
    seed=None, record=None, deterministic=False, commands=(), journal=None,
    append=(), module_folder=None, extra_modules=(), params=(),
    load_modules=True, files={}, interface=None)

STATUSES = dict(
    FAILED=1, USAGE=2, OPENSM=107, DIVERGED=108, WORKLOAD=109,
    NOT_A_KERNEL=110, WRONG_ARCHITECTURE=111, LITTLE_ENDIAN=112, NO_DRIVER=113,
    BAD_MODULES=114, NO_USER_SPACE=115, NO_ADAPTER=116, NO_IPOIB=117,
    REBOOTED=118, POWERED_OFF=119, LEAK=120, HANG=121, STOPPED=122, PANIC=123,
    TIMEOUT=124, QEMU=125)

# Each function or class, and a lambda with its released signature.
SIGNATURES = {
    Machine: lambda config, *, name='', on_console=None, on_log=None,
    group=None: None,
    Machine.start: lambda self: None,
    Machine.close: lambda self, kill=False: None,
    Machine.qmp: lambda self, command, **arguments: None,
    Machine.expect: lambda self, pattern, start=0, timeout=30: None,
    Machine.arm: lambda self, spec: None,
    Machine.leaks: lambda self: None,
    Machine.wait: lambda self, timeout=None: None,
    Guest: lambda config, *, name='', on_console=None, on_log=None, group=None,
    panic_on_oops=True: None,
    Guest.run: lambda self, command, timeout=60: None,
    Guest.output: lambda self, command, timeout=60: None,
    Guest.stream: lambda self, command, stdout, stderr, timeout=None: None,
    Guest.reboot: lambda self, hard=False: None,
    Cluster: lambda config, nodes=2, *, switches=None, ipoib='datagram',
    on_console=None, on_log=None, panic_on_oops=True: None,
    Cluster.start: lambda self: None,
    Cluster.close: lambda self: None,
    Cluster.parallel: lambda self, *jobs: None,
    Cluster.stop_switch: lambda self, number=1, kill=False: None,
    Cluster.start_switch: lambda self, number=1: None,
    Cluster.wait: lambda self, timeout=None: None,
    OpenSM.start: lambda self: None,
    OpenSM.stop: lambda self, kill=False: None,
    Journal: lambda folder, any_build=False: None,
    Journal.config: lambda self, *, qemu_args=(), **fields: None,
    Rerun: lambda journal, config=None, *, on_console=None, on_log=None: None,
    Rerun.play: lambda self, stdout=len, stderr=len: None,
    Kernel: lambda path: None,
    Result: lambda status, stdout, stderr: None,
    Error: lambda status, message: None,
    migrate: lambda machine, timeout=120, downtime=1: None,
}


def test_star_import():
    assert set(ehca.__all__) >= {
        'Cluster', 'Config', 'Error', 'Guest', 'Journal', 'Kernel', 'Machine',
        'Rerun', 'Result', 'Status'}


def test_config_is_where_the_manual_points():
    assert inspect.getfile(Config).endswith('ehca/config.py')


@pytest.mark.parametrize('function', SIGNATURES,
                         ids=operator.attrgetter('__qualname__'))
def test_signature(function):
    released = inspect.signature(SIGNATURES[function]).parameters
    present = {name: each.replace(annotation=each.empty) for name, each
               in inspect.signature(function).parameters.items()}
    assert {name: present.get(name) for name in released} == released
    positional = [name for name, each in released.items()
                  if each.kind == each.POSITIONAL_OR_KEYWORD]
    assert list(present)[:len(positional)] == positional
    assert [name for name, each in present.items()
            if name not in released and each.default is each.empty] == []


@pytest.mark.parametrize('name', CONFIG_DEFAULTS)
def test_config_field(name):
    default = CONFIG_DEFAULTS[name]
    assert getattr(Config(), name) == default
    assert Config(**{name: default}) == Config()


def test_config_takes_only_keywords():
    with pytest.raises(TypeError):
        Config('vmlinux')


def test_replace_keeps_the_other_fields():
    config = dataclasses.replace(Config(kernel='vmlinux', seed=7), cpus=2)
    assert config == Config(kernel='vmlinux', seed=7, cpus=2)


def test_constructor_and_replace_refuse_a_bad_config():
    with pytest.raises(Error, match='multiple of 256') as raised:
        Config(memory=1)
    assert raised.value.status == Status.USAGE
    with pytest.raises(Error, match='only one CPU'):
        dataclasses.replace(Config(deterministic=True), cpus=2)


def test_statuses():
    assert {name: Status[name] for name in STATUSES} == STATUSES


def test_attributes_before_the_start():
    guest, cluster = Guest(Config(kernel='vmlinux')), Cluster(Config())
    assert isinstance(guest, Machine)
    assert (guest.console, guest.qemu_log, guest.warnings) == ('', '', [])
    assert (cluster.nodes, cluster.switches, cluster.guests) == ([], [], [])
    with pytest.raises(Error, match='no OpenSM'):
        guest.opensm.start()
    assert isinstance(OpenSM.log, property)


def test_result_attributes():
    result = Result(1, 'out', 'err')
    assert (result.status, result.stdout, result.stderr) == (1, 'out', 'err')


@pytest.mark.parametrize('owner', [Machine, Guest, Cluster, Rerun])
def test_is_a_context_manager(owner):
    assert issubclass(owner, typing.ContextManager)
