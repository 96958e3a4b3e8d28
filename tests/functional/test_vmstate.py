# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's own scripts read the saved state of our devices."""

import json
import lzma
import re
import subprocess
import sys

import pytest

from ehca import paths
from support import CHECKOUT

SCRIPTS = paths.BUILD / 'qemu/src/scripts'
KEPT_DUMPS = sorted(CHECKOUT.glob('tests/streams/dumps/v*.json.xz'))
SECTIONS = {'ehca', 'ipath', 'ib-switch', 'ib-port-manager', 'ib-netdev',
            'ib-gateway', 'ib-roce'}


@pytest.fixture
def dump(tmp_path):
    """What -dump-vmstate says of our devices that can be saved."""
    file = tmp_path / 'all.json'
    subprocess.run([paths.QEMU, '-M', 'none', '-dump-vmstate', file],
                   check=True, timeout=60)
    return {name: section
            for name, section in json.loads(file.read_text()).items()
            if re.fullmatch('ehca|ipath|ib-.*', name) and name != 'ib-umad'}


def check(folder, source, destination):
    """Run QEMU's checker on two dumps."""
    (folder / 'source.json').write_text(json.dumps(source))
    (folder / 'destination.json').write_text(json.dumps(destination))
    return subprocess.run(
        [sys.executable, SCRIPTS / 'vmstate-static-checker.py',
         '-s', 'source.json', '-d', 'destination.json'],
        cwd=folder, stdout=subprocess.PIPE, text=True, timeout=60)


def descriptions(description):
    """A description, and all those that it contains."""
    yield description
    inner = [field['Description'] for field in description.get('Fields', [])
             if 'Description' in field]
    for each in inner + description.get('Subsections', []):
        yield from descriptions(each)


def read_kept(file):
    return json.loads(lzma.decompress(file.read_bytes()))


def test_every_device_is_described(dump):
    assert set(dump) == SECTIONS
    for name, section in dump.items():
        assert ((section['minimum_version_id'], section['version_id'])
                == (2 if name == 'ipath' else 1, 2))


def test_kept_formats_still_load(dump, tmp_path):
    assert KEPT_DUMPS
    for file in KEPT_DUMPS:
        result = check(tmp_path, read_kept(file), dump)
        assert (result.returncode, result.stdout) == (0, ''), file.name


@pytest.mark.parametrize('section, inner, field', [
    ('ehca', 'ib-work-request', 'remote_va'),
    ('ipath', 'ipath-context', 'eager_tail'),
    ('ib-switch', 'ib-delayed-packet', 'due'),
    ('ib-port-manager', 'ib-sa-member', 'lid'),
    ('ib-netdev', 'ib-remote-lane', 'granted'),
    ('ib-gateway', 'ib-gateway-station', 'qpn'),
    ('ib-roce', 'ib-fault', 'hits'),
])
def test_checker_sees_a_change_deep_inside(dump, tmp_path, section, inner,
                                           field):
    description = next(each for each
                       in descriptions(dump[section]['Description'])
                       if each['name'] == inner)
    next(each for each in description['Fields']
         if each['field'] == field)['size'] *= 2
    result = check(tmp_path, read_kept(KEPT_DUMPS[-1]), dump)
    assert result.returncode == 1
    assert f'"{inner}" Field "{field}" size mismatch' in result.stdout


def test_analyze_migration_reads_a_stream(tmp_path):
    with subprocess.Popen(
            ['timeout', '120', paths.QEMU, '-M', 'none', '-display', 'none',
             '-global', 'migration.x-events=on', '-qmp', 'stdio',
             '-device', 'ib-switch,guid=0x1200,seed=77'],
            cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            text=True) as qemu:
        def send(command, **arguments):
            print(json.dumps({'execute': command, 'arguments': arguments}),
                  file=qemu.stdin, flush=True)

        send('qmp_capabilities')
        send('migrate', uri='file:stream')
        assert any('"completed"' in line for line in qemu.stdout)
        send('quit')
    state = json.loads(subprocess.run(
        [sys.executable, SCRIPTS / 'analyze-migration.py', '-f', 'stream'],
        cwd=tmp_path, stdout=subprocess.PIPE, check=True, timeout=120).stdout)
    switch = next(section for name, section in state.items()
                  if name.startswith('ib-switch '))
    node = switch['state']['sw']['node']
    assert int(node['ib-node/seed']['seed'], 16) == 77
    assert len(node['ports']) == 33
