# SPDX-License-Identifier: GPL-2.0-or-later
"""Recording and replaying.  Nothing here needs a kernel."""

import lzma
import re
from pathlib import Path

import pytest

from ehca import Config, Machine, Status
from ehca.replay.recording import HCALLS, Recording
from support import assert_refused, eventually, launch, named

RECORDINGS = Path(__file__).resolve().parents[1] / 'recordings'
DRIVERS = ['rhel-5.0', 'linux-2.6.24', 'linux-3.6']

START = '# ehca-recording 1\n# memory 536870912\n'
HEADER = START + '# adapter {"id": "a"}\n'
END = '# end\n'
ZEROS = ' 0x0' * 9

NOT_RECORDINGS = {
    'empty': (b'', 'not a recording'),
    'text': (b'hello\n', 'not a recording'),
    'binary': (b'\x7fELF\xff' * 20000, 'not a recording'),
    'later': (b'# ehca-recording 2\nnew\n', 'has version 2, .* version 1'),
    'no-end': (HEADER.encode(), 'cut short'),
    'half-a-line': (f'{HEADER}hcall 0x1'.encode(), 'cut short'),
    'half-of-xz': (lzma.compress((HEADER + END).encode())[:-8], 'cut short'),
    'damaged-xz': (b'\xfd7zXZ\0' + bytes(99), 'xz data is damaged'),
    'no-adapter': ((START + END).encode(), 'lacks the memory or an adapter'),
    'two': (2 * (HEADER + END).encode(), 'line 5 comes after the end'),
}

# Each becomes line 4 of a recording.
BAD_LINES = {
    'qmp-command': ('! {"execute": "quit"}', "cannot run 'quit'"),
    'qmp-list': ('! ["system_reset"]', 'not a QMP command'),
    'qmp-oob': ('! {"execute": "system_reset", "exec-oob": "yank"}',
                'not a QMP command'),
    'qmp-argument': ('! {"execute": "system_reset", "arguments": {"a": 1}}',
                     "cannot set 'a'"),
    'qmp-junk': ('! {', 'not JSON'),
    'capture': ('# adapter {"capture": "out"}', "cannot set 'capture'"),
    'record': ('# adapter {"record": "out"}', "cannot set 'record'"),
    'driver': ('# adapter {"driver": "loader"}', "cannot set 'driver'"),
    'nested': ('# adapter {"id": {}}', 'not a string, integer or boolean'),
    'memory': ('# memory 1G,slots=1', 'not a number'),
    'qtest-command': ('module_load block- curl', 'cannot run'),
    'other-hcall': (f'hcall 0xf000{ZEROS}', 'cannot run'),
    'other-device': ('writeq 0x200000000000 0x1', 'cannot run'),
    'beyond-ram': ('write 0x1fffffff 2 0x0102', 'cannot run'),
    'short-data': ('write 0x0 2 0x01', 'cannot run'),
    'huge-read': ('read 0x0 100000000', 'cannot run'),
    'huge-number': ('clock_set ' + '9' * 20, 'cannot run'),
    'no-answer': ('read 0x0 1', 'answer is missing'),
    'no-question': ('= OK', 'follows no command that needs one'),
}

# What comes before an answer's digit, and what the report must call it
ALTERATIONS = {
    'hcall': (r'^hcall 0x18c .*\n= OK ', 'H_DEFINE_AQP1'),
    'register': (r'^readq .*\n= OK 0x', 'register 0x3f[0-9a-f]{10}'),
    'memory': (r'^read \S+ 240\n= OK 0x.{20}',
               'memory at 0x[0-9a-f]+00a after H_QUERY_HCA'),
}


def text_of(driver):
    return lzma.decompress((RECORDINGS / f'{driver}.xz').read_bytes()).decode()


@pytest.fixture
def make_file(new_folder):
    def make_file(data):
        path = new_folder() / 'tape'
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return path
    return make_file


def assert_replays(path, at_least=1000):
    result = launch('replay', path)
    count = re.search(rb': (\d+) answers as recorded\n', result.stdout)
    assert int(count[1]) >= at_least
    return result


@pytest.mark.parametrize('name', DRIVERS)
def test_driver(name):
    result = assert_replays(RECORDINGS / f'{name}.xz')
    assert b'warning' not in result.stderr


@pytest.mark.parametrize('options', named({
    'default': [],
    'two_adapters': ['-a', 'model=ehca1', '-a', ''],
    'link_timing': ['--timing', 'link', '--seed', '7'],
    'faults': ['--fault', 'irq=late,delay=1ms,count=3'],
}))
def test_builtin_guest(folder, options):
    path = folder / 'tape'
    launch('--record', path, *options)
    assert_replays(path)
    for name, opcode in re.findall(r'# (\w+)\nhcall (\w+)',
                                   path.read_text()):
        assert HCALLS[int(opcode, 16)] == name


def test_reset_and_monitor_on_an_adapter_without_an_id(folder):
    path = folder / 'tape'
    device = f"ehca,record={str(path).replace(',', ',,')}"
    with Machine(Config(adapters=[], qemu_args=[
            '-device', 'spapr-vscsi', '-device', device, '-no-shutdown',
            '-icount', 'shift=3,sleep=off'])) as machine:
        machine.expect('PASSED')
        eventually(lambda: machine.qmp('query-status')['status'], 'shutdown')
        mark = len(machine.console)
        fault = machine.qmp('ehca-add-fault', spec='packet=drop')
        machine.qmp('ehca-remove-fault', id=fault['id'])
        machine.qmp('ehca-set-link', port=2, up=False)
        machine.qmp('ehca-set-link', port=2, up=True)
        machine.qmp('system_reset')
        eventually(lambda: machine.qmp('query-status')['status'], 'prelaunch')
        machine.qmp('cont')
        machine.expect('PASSED', mark)
    assert ([step.command for step in Recording(path).steps
             if step.arguments is not None]
            == ['ehca-add-fault', 'ehca-remove-fault', 'ehca-set-link',
                'ehca-set-link', 'system_reset'])
    assert_replays(path, 2000)


@pytest.mark.parametrize('before, name', named(ALTERATIONS))
def test_altered_answer(make_file, before, name):
    text = text_of('linux-3.6')
    match = re.search(f'({before})0', text, re.MULTILINE)
    line = text.count('\n', 0, match.start()) + 1
    path = make_file(text[:match.end(1)] + '7' + text[match.end():])
    assert_refused(Status.FAILED, f'line {line}: {name} differs\n'
                   '  expected (OK )?(0x)?7(.*)\n  got      (OK )?(0x)?0\\3$',
                   'replay', path)


def test_refused_monitor_command(make_file):
    path = make_file(HEADER + '! {"execute": "ehca-remove-fault", '
                     '"arguments": {"id": 5}}\n' + END)
    assert_refused(Status.FAILED, 'line 4: ehca-remove-fault: ',
                   'replay', path)


def test_crlf_bom_and_blank_lines(make_file):
    text = '\ufeff\n' + text_of('linux-3.6').replace('\n', '\r\n \r\n')
    assert_replays(make_file(text))


@pytest.mark.parametrize('data, cause', named(NOT_RECORDINGS))
def test_bad_file(make_file, data, cause):
    assert_refused(Status.USAGE, cause, 'replay', make_file(data))


def test_missing_file(folder):
    assert_refused(Status.USAGE, 'No such file', 'replay', folder / 'tape')


@pytest.mark.parametrize('line, cause', named(BAD_LINES))
def test_bad_line(make_file, line, cause):
    assert_refused(Status.USAGE, f'line 4: .*{cause}', 'replay',
                   make_file(f'{HEADER}{line}\n{END}'))


def test_a_value_cannot_set_another_property(make_file):
    path = make_file(START + '# adapter {"id": "a,capture=out"}\n' + END)
    launch('replay', path, cwd=path.parent)
    assert list(path.parent.iterdir()) == [path]


def test_one_machine_only(folder):
    result = launch('--nodes', '2', '--record', folder / 'a',
                    status=Status.USAGE)
    assert b'--record needs one node' in result.stderr
