# SPDX-License-Identifier: GPL-2.0-or-later
"""The commands in docs/defects.rst show their symptoms."""

import contextlib
import os
import re
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ehca import Kernel, paths
from kernels import contains
from manual import PAGES, blocks_of, defects
from support import EHCA_RUN, kernel_with_driver, selected

HERE = Path(__file__).resolve().parent
# The driver's version and the release of each kernel that the page names
VERSIONS = {'3.6': (29, (3, 6)), '2.6.24': (25, (2, 6, 24)),
            'RHEL 5.0': (15, (2, 6, 18)), '4.4': (29, (4, 4))}
# The debug option that a symptom needs, and a string that the option adds
SLEEP_CHECK = 'the check for sleeping', b'sleeping function called'
POISON = 'CONFIG_SLUB_DEBUG', b'slub_debug'
NEEDS = {
    'adapter_freed_on_its_list': POISON,
    'device_freed_in_its_registration': POISON,
    'unchecked_port': ('CONFIG_DEBUG_SPINLOCK', b'BUG: spinlock %s on'),
    'sleep_on_an_event': SLEEP_CHECK,
    'interrupts_left_off': SLEEP_CHECK,
}


def read_commands():
    """The kernel, arguments and symptom of each defect that has a command."""
    commands = {}
    for name, (kernel, text) in defects().items():
        for block in blocks_of(text):
            program, *args = shlex.split(block.split()[0])
            assert program == EHCA_RUN.name, name
            pieces = ' '.join(text.split()).split('``')[1].split('...')
            commands[re.sub(r'\W', '_', name.lower())] = (
                kernel, args, re.compile(r'\w+'.join(map(re.escape, pieces))))
    assert len(commands) == PAGES['defects'].count('  ehca-run -')
    return commands


def without_faults(args):
    return [arg for before, arg in zip(['', *args], args)
            if '-f' not in (before, arg)]


DEFECTS = read_commands()
RUNS = {name: (*row, True) for name, row in DEFECTS.items()}
if os.environ.get('EHCA_CONTROLS'):
    RUNS |= {f'{name}_control': (kernel, without_faults(args), symptom, False)
             for name, (kernel, args, symptom) in DEFECTS.items()
             if '-f' in args}


def choose_kernel(name):
    """The kernel for a run and None, or None and why no kernel will do."""
    label = RUNS[name][0]
    if label == 'Debian':
        return paths.STOCK_KERNEL, None
    kernel = kernel_with_driver(*VERSIONS[label])
    # These entries are about more than the driver, which 3.6 has too.
    if kernel and label == '4.4' and Kernel(kernel).version < (4, 4):
        return None, 'no kernel is Linux 4.4'
    if not kernel:
        return None, f'no kernel has the driver of {label}'
    if name in NEEDS and not contains(kernel, NEEDS[name][1]):
        return None, f'{kernel.parent.name} was built without {NEEDS[name][0]}'
    # Linux 4.4 was tried; that the change came in 4.3 is inferred.
    if name == 'early_port_event' and Kernel(kernel).version >= (4, 3):
        return None, (f'{kernel.parent.name} lacks the defect: its '
                      'ib_alloc_device sets up the list of event handlers')
    return kernel, None


def watch(args, symptom, folder):
    """Run the launcher until the symptom shows, and return its output.

    Also return its exit status if the symptom never showed, or else None.
    """
    output = ''
    with subprocess.Popen(
            [EHCA_RUN, '--timeout', '60', *args], cwd=folder,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, text=True, errors='replace') as process:
        for line in process.stdout:
            output += line
            if symptom.search(line):
                process.terminate()
                process.communicate()
                return output, None
    return output, process.returncode


@pytest.fixture(scope='module')
def runs(request):
    """The future of each selected run.  All start here, two at a time."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        subprocess.run([paths.BUILD / 'guest/initramfs/guest-cc', '-O2',
                        '-Wall', '-Werror', '-o', 'probe', HERE / 'probe.c',
                        '-libverbs', '-libumad'],
                       cwd=folder, check=True)
        pool = ThreadPoolExecutor(2)
        stack.callback(pool.shutdown, cancel_futures=True)
        futures = {}
        # Reversed, as RHEL boots more slowly than the kernels before it.
        for name in reversed(selected(request, 'name')):
            _, args, symptom, _ = RUNS[name]
            kernel, _ = choose_kernel(name)
            if kernel:
                futures[name] = pool.submit(
                    watch, [kernel if arg == '$K' else arg for arg in args],
                    symptom, folder)
        yield futures


@pytest.mark.parametrize('name', RUNS)
def test_symptom(runs, name):
    _, _, symptom, expected = RUNS[name]
    kernel, reason = choose_kernel(name)
    if not kernel:
        pytest.skip(reason)
    output, status = runs[name].result()
    assert status == (None if expected else 0), (
        f'{symptom.pattern} in:\n{output[-4000:]}')
