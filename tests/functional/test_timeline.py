# SPDX-License-Identifier: GPL-2.0-or-later
"""--timeline and -device ib-timeline; the qtests check what lines hold."""

import json

import pytest

from bare_machine import GO, READY, RESULT, BareMachine, Lines
from ehca import Config, Error, Guest, Machine, Status, paths
from ehca.debug import timeline
from ehca.qemu.properties import escape
from support import FREE_TWICE, launch, named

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


def events_of(path):
    """The events in the order of time, each with its machine and its row."""
    events = json.loads(path.read_text())
    names = {(each.get('pid'), each.get('tid')): each['args']['name']
             for each in events if each['name'].endswith('_name')}
    return sorted((each | {'machine': names[each['pid'], None],
                           'row': names[each['pid'], each['tid']]}
                   for each in events if each['ph'] != 'M'),
                  key=lambda each: each['ts'])


class TestLauncher:
    def test_every_kind_of_event(self, folder):
        launch('--timeline', folder / 't', '-f', FREE_TWICE, status=1)
        events = events_of(folder / 't')
        assert {each['cat'] for each in events} == {
            'console', 'hcall', 'doorbell', 'packet', 'completion', 'event',
            'interrupt', 'state', 'fault', 'report'}
        first = {each['cat']: each for each in reversed(events)}
        assert (first['hcall']['ph'], first['hcall']['row']) == (
            'X', 'ehca0 hcalls, CPU 0')
        assert first['fault']['ts'] < first['report']['ts'] < next(
            each['ts'] for each in events if 'FAILED' in each['name'])

    def test_all_machines_are_on_one_clock(self, folder):
        launch('--timeline', folder / 't', '-N', '2')
        events = events_of(folder / 't')
        sent = next(each for each in events if each['name'][:5] == 'tx RC')
        same = {name: sent['args'][name] for name in ('slid', 'dlid', 'psn')}
        way = [(each['machine'], each['args']['direction']) for each in events
               if each['name'][3:] == sent['name'][3:]
               and same.items() <= each['args'].items()]
        other, = {'node1', 'node2'} - {sent['machine']}
        assert way[:4] == [(sent['machine'], 'tx'), ('switch1', 'rx'),
                           ('switch1', 'tx'), (other, 'rx')]

    def test_of_a_rerun(self, folder):
        launch('--timeline', folder / 'a', '--journal', folder / 'j')
        original = (folder / 'a').read_bytes()
        launch('rerun', folder / 'j', '--timeline', folder / 'b')
        assert (folder / 'a').read_bytes() == original
        first, second = ([(each['name'], each['args'])
                          for each in events_of(folder / name)
                          if each['cat'] == 'hcall'] for name in 'ab')
        assert first and first == second

    def test_limit(self, folder, monkeypatch):
        monkeypatch.setattr(timeline, 'MAX_SIZE', 1 << 19)
        with pytest.raises(Error, match='has reached the limit') as caught:
            with Machine(Config(timeline=folder / 't')) as machine:
                assert machine.wait(60) == 0
        assert caught.value.status == Status.OUTPUT
        assert events_of(folder / 't')
