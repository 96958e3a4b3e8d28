# SPDX-License-Identifier: GPL-2.0-or-later
"""A QEMU without our devices links, and refuses their QMP commands."""

import json
import re
import shlex
import subprocess

import pytest

from ehca import paths

OBJ = (paths.BUILD / 'qemu/obj').resolve()
EMULATOR = 'qemu-system-ppc64'
OURS = re.compile(r'hw[/_](rdma|ppc[/_]hcall)[/_].*\.o$')
STUBS = ['hw/rdma/debug/qmp-stub.c', 'hw/rdma/ehca/debug/qmp-stub.c',
         'hw/rdma/ipath/debug/qmp-stub.c']


def run(command, **options):
    return subprocess.run(command, cwd=OBJ, check=True, text=True,
                          stdout=subprocess.PIPE, timeout=600,
                          **options).stdout


@pytest.fixture(scope='module')
def emulator(tmp_path_factory):
    """The build's own link, with the stubs in place of our objects."""
    folder = tmp_path_factory.mktemp('stubs')
    steps = {step['output']: shlex.split(step['command'])
             for step in json.loads(run([
                 'ninja', '-t', 'compdb', '-x', 'c_COMPILER', 'c_LINKER',
                 'c_LINKER_RSP']))}
    compiler = steps['libcommon.a.p/system_vl.c.o']
    compiler = compiler[compiler[0] == 'ccache':compiler.index('-MD')]
    link = steps[EMULATOR]
    link = [word for word in link[link[0] == 'ccache':]
            if not OURS.search(word)]
    output = link.index('-o') + 1
    link[output] = folder / EMULATOR
    for number, stub in enumerate(STUBS):
        built = folder / f'{number}.o'
        run([*compiler, '-c', f'../src/{stub}', '-o', built])
        link.insert(output + 1, built)
    run(link)
    return folder / EMULATOR


@pytest.mark.parametrize('command, missing', [
    ('query-ib-nodes', 'InfiniBand devices'),
    ('query-ehca', 'the ehca device'),
    ('query-ehca-faults', 'the ehca device'),
    ('query-ehca-stacks', 'the ehca device'),
    ('query-ipath', 'the ipath device'),
    ('query-ipath-stacks', 'the ipath device'),
])
def test_command_is_refused(emulator, command, missing):
    requests = ''.join(json.dumps({'execute': name, 'id': name})
                       for name in ('qmp_capabilities', command, 'quit'))
    output = run([emulator, '-M', 'none', '-display', 'none', '-qmp', 'stdio'],
                 input=requests)
    replies = {reply.get('id'): reply
               for reply in map(json.loads, output.splitlines())}
    assert (replies[command]['error']['desc']
            == f'This QEMU is built without {missing}')


def test_devices_are_absent(emulator):
    devices = run([emulator, '-device', 'help'])
    assert 'spapr-vty' in devices
    assert not re.search(r'name "(ehca|ipath|ib-)', devices)
