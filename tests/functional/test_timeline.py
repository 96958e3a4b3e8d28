# SPDX-License-Identifier: GPL-2.0-or-later
"""-device ib-timeline in whole machines; the qtests check what lines hold."""

import json

import pytest

from bare_machine import GO, READY, RESULT, BareMachine, Lines
from ehca import Config, Guest, Machine, paths
from ehca.qemu.properties import escape
from support import launch, named

BARE = ['-M', 'none', '-nodefaults', '-display', 'none']
CALL = 'hcall H_QUERY_HCA, 0'


def to_file(path):
    return ['-chardev', f'file,id=t,path={escape(path)}',
            '-device', 'ib-timeline,chardev=t']


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def untimed(path):
    return [(line['node'], line['name'], line['args'])
            for line in lines_of(path)]


def test_switches_without_a_machine(folder):
    launch(*BARE, '-qmp', 'stdio', *to_file(folder / 't'),
           '-device', 'ib-switch,id=a', '-device', 'ib-switch,id=b',
           '-device', 'ib-link,switch=a,peer=b', program=paths.QEMU,
           input=b'{"execute": "qmp_capabilities"} {"execute": "quit"}')
    assert {(line['node'], line['name']) for line in lines_of(folder / 't')
            } >= {("ib-switch 'a'", 'port 1 init'),
                  ("ib-switch 'b'", 'port 1 init')}


@pytest.mark.parametrize('message, options', named({
    'no_chardev': ("'chardev' is needed", '-device ib-timeline'),
    'two': ('another ib-timeline',
            '-chardev null,id=a -device ib-timeline,chardev=a '
            '-chardev null,id=b -device ib-timeline,chardev=b'),
}))
def test_refused(message, options):
    result = launch(*BARE, *options.split(), program=paths.QEMU, status=1)
    assert message in result.stderr.decode()


def test_peer_closes(folder, capfd):
    with BareMachine(folder) as machine:
        peer, fd = machine.channel()
        machine.start(f'main: {CALL}; signal READY; await GO; {CALL}; {CALL};'
                      'signal RESULT; b .',
                      f'-device ehca,check=off -chardev socket,id=t,fd={fd} '
                      '-device ib-timeline,chardev=t')
        machine.qmp('cont')
        lines = Lines(peer)
        while json.loads(lines.receive())['name'] != 'H_QUERY_HCA':
            pass
        machine.await_value(READY)
        peer.close()
        machine.qtest('writeq', GO, 1)
        machine.await_value(RESULT)
        machine.quit()
    assert 'ib-timeline' not in capfd.readouterr().err


def test_full_disk():
    with Machine(Config(qemu_args=to_file('/dev/full'))) as machine:
        assert machine.wait() == 0
    assert machine.qemu_log.count("cannot write to chardev 't'") == 1


def test_recording_is_the_same(folder):
    launch('--deterministic', '--record', folder / 'without')
    launch('--deterministic', '--record', folder / 'with', '--',
           *to_file(folder / 't'))
    assert (folder / 'with').read_text() == (folder / 'without').read_text()
    assert any(name == 'H_MODIFY_QP' for _, name, _ in untimed(folder / 't'))


def test_replay_gives_the_recorded_lines(folder, cleanup):
    for mode in 'record', 'replay':
        machine = cleanup.enter_context(BareMachine(folder))
        machine.start(f'main: sleep 5000000; handler: {CALL}; signal READY;'
                      'b .',
                      f'-icount shift=10,sleep=off,rr={mode},rrfile=log '
                      '-device ehca,check=off -action shutdown=pause '
                      + ' '.join(to_file(mode)), qtest=False)
        machine.qmp('cont')
        machine.await_value(READY)
        if mode == 'record':
            machine.quit()
    machine.await_status('shutdown')
    recorded = untimed(folder / 'record')
    assert {'H_QUERY_HCA', 'port 1 active'} <= {line[1] for line in recorded}
    assert untimed(folder / 'replay') == recorded


def test_real_driver(newest_kernel, folder):
    with Guest(Config(kernel=newest_kernel,
                      qemu_args=to_file(folder / 't'))) as guest:
        guest.output('mad-ping umad0 umad1')
        history = [entry['text'] for entry in guest.qmp('query-ehca-history')]
    lines = lines_of(folder / 't')
    assert {line['cat'] for line in lines} >= {
        'hcall', 'doorbell', 'packet', 'completion', 'interrupt', 'event',
        'state'}
    qp1 = next(line['args']['resource'] for line in lines
               if line['name'] == 'H_DEFINE_AQP1')
    assert [line['args']['state'] for line in lines
            if line['name'] == 'H_MODIFY_QP'
            and line['args']['resource'] == qp1][-3:] == ['init', 'rtr', 'rts']
    assert f'doorbell of {qp1}: 1 send request' in history
