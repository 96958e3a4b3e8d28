# SPDX-License-Identifier: GPL-2.0-or-later
"""The adapter beside the rest of a machine, and its bad properties."""

import re
import subprocess

import pytest

from bare_machine import MACHINE
from ehca import paths
from ehca.debug.debugger import GDB
from support import named, needs_gdb

QEMU = [paths.QEMU, '-nodefaults', '-display', 'none', '-S',
        '-machine', MACHINE]
BRIDGE = 'spapr-pci-host-bridge,index='


def run(*options, monitor='', gdb=()):
    """Give the monitor these lines and quit; return the status and text."""
    if gdb:
        gdb = [GDB, '-nx', '-batch', '-iex', 'set debuginfod enabled off',
               '-iex', 'set auto-solib-add off',
               *(word for line in gdb for word in ('-ex', line)), '--args']
    result = subprocess.run(
        [*gdb, *QEMU, '-monitor', 'stdio', *options], input=f'{monitor}quit\n',
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        timeout=120, check=False)
    return result.returncode, result.stdout


@pytest.mark.parametrize('setting, message', named({
    'width': ('width=2x', "width must be 1x, 4x, 8x or 12x, not '2x'"),
    'no-width': ('width=', "width must be 1x, 4x, 8x or 12x, not ''"),
    'speed': ('speed=fdr', "speed must be sdr, ddr or qdr, not 'fdr'"),
    'events': ('events=level', "'events' does not accept value 'level'"),
    'compat': ('compat=3', 'compat must be from 1 to 2, not 3'),
}))
def test_bad_property(setting, message):
    status, text = run('-device', f'ehca,{setting}')
    assert status == 1
    assert message in text


@pytest.mark.parametrize('devices', named({
    'bridge-first': [f'{BRIDGE}30', 'ehca'],
    'adapter-first': ['ehca', f'{BRIDGE}30'],
}))
def test_bridge_on_the_registers(devices):
    status, text = run('-device', devices[0], '-device', devices[1])
    assert status == 1
    assert 'the 64-bit window of PHB 30 overlaps ehca-registers' in text


def test_bridge_plugged_on_the_registers():
    status, text = run('-device', 'ehca', '-device', f'{BRIDGE}29',
                       monitor=f'device_add {BRIDGE}30\n'
                               f'device_add {BRIDGE}28\n')
    assert status == 0
    assert text.count('Error: ') == 1
    assert 'the 64-bit window of PHB 30 overlaps ehca-registers' in text


@needs_gdb
def test_only_tcg():
    """KVM needs a POWER host, so gdb makes the accelerator not be TCG."""
    _, text = run('-device', 'ehca', gdb=[
        'break ehca_realize', 'run', 'set var *(char *)&tcg_allowed = 0',
        'continue'])
    assert 'ehca needs -accel tcg' in text
    assert 'exited with code 01' in text


@needs_gdb
def test_reset_frees_no_other_source():
    """A source that is still allocated at a reset is its owner's business."""
    _, text = run('-device', 'ehca', gdb=[
        'break spapr_machine_reset', 'run', 'delete',
        'call (int)spapr_irq_msi_alloc((void *)qdev_get_machine(), 1, 1, 0)',
        'break spapr_irq_msi_free', 'break spapr_irq_reset', 'continue',
        'info symbol $pc', 'kill'])
    assert re.search(r'(?m)^spapr_irq_reset( \+ \d+)? in section', text)
