# SPDX-License-Identifier: GPL-2.0-or-later
"""Recording and replaying.  Only the last test needs a kernel."""

import json
import lzma
import re
from pathlib import Path

import pytest

from bare_machine import READY, BareMachine
from ehca import Config, Machine, Status
from ehca.qemu.properties import escape
from ehca.replay.recording import HCALLS, PROPERTIES, Recording
from support import assert_refused, eventually, launch, named

RECORDINGS = Path(__file__).resolve().parents[1] / 'recordings'
KEPT = [*(f'v1/{name}' for name in ['rhel-5.0', 'linux-2.6.24', 'linux-3.6']),
        *(f'v2/{name}' for name in ['rhel-5.0', 'rhel-5.7', 'linux-2.6.24',
                                    'linux-3.6', 'linux-4.4'])]

START = '# ehca-recording 2\n# memory 536870912\n'
HEADER = START + '# adapter {"id": "a", "compat": 2}\n'
HEADER1 = '# ehca-recording 1\n# memory 536870912\n# adapter {"id": "a"}\n'
END = '# end\n'
ZEROS = ' 0x0' * 9

NOT_RECORDINGS = {
    'empty': (b'', 'not a recording'),
    'text': (b'hello\n', 'not a recording'),
    'binary': (b'\x7fELF\xff' * 20000, 'not a recording'),
    'later': (b'# ehca-recording 3\nnew\n', 'has version 3, .* version 2'),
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

# Each follows the header of its format, and its last line is at fault.
BAD_LINES_OF_ONE_FORMAT = {
    'skip-in-1': (HEADER1, 'clock_skip 5', 'cannot run'),
    'interrupt-in-1': (HEADER1, 'clock_set 5\n^ 0x1300 1', 'cannot run'),
    'compat-in-1': (HEADER1, '# adapter {"compat": 2}', "cannot set 'compat'"),
    'no-compat': (HEADER, '# adapter {"id": "b"}', "lacks 'compat'"),
    'check': (HEADER, '# adapter {"compat": 2, "check": "stop"}', "'check'"),
    'octal-time': (HEADER, 'clock_skip 010', 'cannot run'),
    'own-command': (HEADER, 'irq_report_sources', 'cannot run'),
    'no-step': (HEADER, '^ 0x1300 1', 'follow no step'),
    'after-memory': (HEADER, 'write 0x0 1 0x00\n^ 0x1300 1', 'follow no step'),
    'no-count': (HEADER, 'clock_set 5\n^ 0x1300', 'not an interrupt source'),
    'count-0': (HEADER, 'clock_set 5\n^ 0x1300 0', 'not an interrupt source'),
}

# The first interrupt of the built-in guest is the NEQ's, from a timer.  Each
# row has what replaces its two lines, and what the replay expects and gets.
INTERRUPTS = {
    'lost': ('{step}{irq}^ 0x1300 1\n',
             '1 from source 0x1300, 1 from source 0x1301',
             '1 from source 0x1301'),
    'one-of-two': ('{step}^ 0x1301 2\n', '2 from source 0x1301',
                   '1 from source 0x1301'),
    'extra': ('{step}', 'none', '1 from source 0x1301'),
    'other-source': ('{step}^ 0x1300 1\n', '1 from source 0x1300',
                     '1 from source 0x1301'),
    'late': ('clock_set {earlier}\n{irq}{step}', '1 from source 0x1301',
             'none'),
}

# QEMU's options, and what the recorder must say of them
LEFT_OUT = {
    'switch-fault': ('-global ib-switch.fault=packet=drop',
                     'faults and cables of ib-switch'),
    'switch-property': ('-global ib-switch.managed=off', "switch's 'managed'"),
    'gateway': ('-netdev hubport,id=n,hubid=0 -device ib-gateway,netdev=n',
                'leaves out ib-gateway'),
    'own-switch': ('-device ib-switch,id=s -device ehca,switch=s',
                   'ehca0 is not on the built-in switch'),
}

# These do not change what an adapter on the built-in switch answers.
UNRECORDED_PROPERTIES = {
    'capture', 'record', 'linux-modules', 'linux-symbols', 'switch', 'netdev',
    'netdev2', 'link-crc', 'link-shm', 'link-timeout', 'sm', 'priority',
    'check',
}

ADAPTER_HANDLE = 0x1000000023000100
H_ALLOC_RESOURCE, H_QUERY_HCA = 0x160, 0x180
ALLOC_EQ = 1 << 56 | 3

# What comes before an answer's digit, and what the report must call it
ALTERATIONS = {
    'hcall': (r'^hcall 0x18c .*\n= OK ', 'H_DEFINE_AQP1'),
    'register': (r'^readq .*\n= OK 0x', 'register 0x3f[0-9a-f]{10}'),
    'memory': (r'^read \S+ 240\n= OK 0x.{20}',
               'memory at 0x[0-9a-f]+00a after H_QUERY_HCA'),
}


def text_of(name):
    return lzma.decompress((RECORDINGS / f'{name}.xz').read_bytes()).decode()


@pytest.fixture(scope='module')
def builtin_text(tmp_path_factory):
    """A recording of the built-in guest."""
    path = tmp_path_factory.mktemp('builtin') / 'tape'
    launch('--record', path)
    return path.read_text()


@pytest.fixture
def recorded(folder, cleanup):
    """Start a machine with no guest, whose adapter records to `tape`."""
    def recorded(options='', **keywords):
        machine = cleanup.enter_context(BareMachine(folder))
        machine.start('main: b .', f'{options} -device ehca,record=tape',
                      **keywords)
        return machine
    return recorded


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


@pytest.mark.parametrize('name', KEPT)
def test_driver(name):
    result = assert_replays(RECORDINGS / f'{name}.xz')
    assert b'warning' not in result.stderr


@pytest.mark.parametrize('options', named({
    'default': [],
    'two_adapters': ['-a', 'model=ehca1', '-a', ''],
    'link_timing': ['--timing', 'link', '--seed', '7'],
    'faults': ['--fault', 'irq=late,delay=1ms,count=3'],
    'slow_cpu': ['--timing', 'link', '--', '-icount', 'shift=10'],
    'no_checker': ['--check', 'off'],
}))
def test_builtin_guest(folder, options):
    path = folder / 'tape'
    assert b'warning' not in launch('--record', path, *options).stderr
    assert b'warning' not in assert_replays(path).stderr
    for name, opcode in re.findall(r'# (\w+)\nhcall (\w+)',
                                   path.read_text()):
        assert HCALLS[int(opcode, 16)] == name


def test_timers_on_the_hosts_clock(folder):
    """Without icount, a timer can be arbitrarily late."""
    path = folder / 'tape'
    launch('--timing', 'link', '--adapter', f'record={escape(path)}')
    assert 'clock_skip' in path.read_text()
    assert_replays(path)


def test_every_property_is_recorded(builtin_text):
    with Machine(Config(qemu_args=['-S'])) as machine:
        names = {item['name'] for item in machine.qmp(
            'device-list-properties', typename='ehca')}
    header = json.loads(re.search('# adapter (.*)', builtin_text)[1])
    assert header.keys() - {'id'} == names - UNRECORDED_PROPERTIES
    assert header.keys() | {'check'} == PROPERTIES


@pytest.mark.parametrize('header, status', named({
    'format-1': (HEADER1, 0),
    'compat-1': (HEADER.replace('"compat": 2', '"compat": 1'), 0),
    'compat-2': (HEADER, Status.FAILED),
}))
def test_format_decides_the_behaviour(make_file, header, status):
    """Only in format 1 does a status keep this call from filling its block."""
    fault = {'execute': 'ehca-add-fault', 'arguments': {
        'spec': 'hcall=query-hca,set=block+0xc0,value=3,status=success'}}
    launch('replay', make_file(
        f'{header}! {json.dumps(fault)}\n'
        f'hcall {H_QUERY_HCA:#x} {ADAPTER_HANDLE:#x} 0x100000{ZEROS[8:]}\n'
        f'= OK 0{ZEROS}\nread 0x1000c0 4\n= OK 0x00000000\n{END}'),
        status=status)


@pytest.mark.parametrize('lines, expected, got', named(INTERRUPTS))
def test_altered_interrupt(make_file, builtin_text, lines, expected, got):
    match = re.search(r'(clock_set (\d+)\n)(\^ 0x1301 1\n)', builtin_text)
    before, after = builtin_text[:match.start()], builtin_text[match.end():]
    line = before.count('\n') + 1
    lines = lines.format(step=match[1], earlier=int(match[2]) - 1,
                         irq=match[3])
    assert_refused(Status.FAILED,
                   f'line {line}: the interrupts after the timers differ\n'
                   f'  expected {expected}\n  got      {got}$',
                   'replay', make_file(before + lines + after))


@pytest.mark.parametrize('step, name', named({
    'doorbell': ('writeq .*', 'register 0x3f[0-9a-f]{10}'),
    'monitor': ('! .*', 'ehca-inject-event'),
}))
def test_extra_interrupt(make_file, builtin_text, step, name):
    """The NEQ exists from its first interrupt on."""
    event = ('! {"execute": "ehca-inject-event", "arguments": '
             '{"event": "adapter-trace-stopped"}}\n^ 0x1301 1\n')
    text = builtin_text
    if step.startswith('!'):
        text = text[:text.index('^')] + '^ 0x1301 1\n' + event + END
    launch('replay', make_file(text))
    text = re.sub(rf'(?m)^({step}\n)\^ .*\n', r'\1', text, count=1)
    assert_refused(Status.FAILED, f'the interrupts after {name} differ\n'
                   '  expected none\n', 'replay', make_file(text))


def test_reset_before_the_clock_has_moved(recorded, folder):
    machine = recorded(accel='qtest')
    for _ in range(2):
        machine.qtest('hcall', H_ALLOC_RESOURCE, ADAPTER_HANDLE, ALLOC_EQ, 64)
        machine.qmp('system_reset')
        machine.run_main_loop()
    machine.quit()
    assert_replays(folder / 'tape', 2)


def assert_warned(machine, capfd, cause):
    """QEMU says why its recording may not replay, and so does the file."""
    machine.quit()
    assert re.search(f'warning: .* may not replay: .*{cause}',
                     capfd.readouterr().err)
    assert re.search(f'(?m)^# warning .*{cause}',
                     (machine.folder / 'tape').read_text())


@pytest.mark.parametrize('options, cause', named(LEFT_OUT))
def test_warns_of_the_fabric(recorded, capfd, options, cause):
    assert_warned(recorded(options), capfd, cause)


def test_warns_of_a_switch_command(recorded, capfd):
    machine = recorded()
    machine.qmp('ib-set-link', node='/machine/ib-switch', port=1, up=False)
    assert_warned(machine, capfd, 'faults and cables of ib-switch')


def test_warns_of_added_memory(recorded, capfd):
    machine = recorded('-m 512,slots=1,maxmem=2G -device pc-dimm,memdev=m '
                       '-object memory-backend-ram,id=m,size=256M')
    address = machine.qmp('query-memory-devices')[0]['data']['addr']
    machine.qtest('hcall', H_QUERY_HCA, ADAPTER_HANDLE, address)
    assert_warned(machine, capfd, "outside the machine's initial RAM")


def test_warns_of_a_taken_interrupt_source(recorded, capfd):
    """ibm,change-msi gives the first source to a PCI device."""
    machine = recorded('-device nec-usb-xhci,addr=1', accel='qtest')
    cells = [1 << 11, 0x8000000, 0x20000000, 1, 1, 1]
    machine.qtest('write', READY, 4 * len(cells),
                  '0x' + ''.join(f'{cell:08x}' for cell in cells))
    machine.qtest('rtas', 'ibm,change-msi', len(cells), READY, 3, READY + 64)
    machine.qtest('hcall', H_ALLOC_RESOURCE, ADAPTER_HANDLE, ALLOC_EQ, 64)
    assert_warned(machine, capfd, 'has taken the interrupt source')
    assert_refused(Status.FAILED, 'H_ALLOC_RESOURCE differs\n.*\n.*\n'
                   '  the recorder warned: another device has taken',
                   'replay', machine.folder / 'tape')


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
    text = text_of('v1/linux-3.6')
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
    text = '\ufeff\n' + text_of('v1/linux-3.6').replace('\n', '\r\n \r\n')
    assert_replays(make_file(text))


@pytest.mark.parametrize('data, cause', named(NOT_RECORDINGS))
def test_bad_file(make_file, data, cause):
    assert_refused(Status.USAGE, cause, 'replay', make_file(data))


def test_missing_file(folder):
    assert_refused(Status.USAGE, 'No such file', 'replay', folder / 'tape')


@pytest.mark.parametrize('header', named({'v1': HEADER1, 'v2': HEADER}))
@pytest.mark.parametrize('line, cause', named(BAD_LINES))
def test_bad_line(make_file, header, line, cause):
    assert_refused(Status.USAGE, f'line 4: .*{cause}', 'replay',
                   make_file(f'{header}{line}\n{END}'))


@pytest.mark.parametrize('header, lines, cause',
                         named(BAD_LINES_OF_ONE_FORMAT))
def test_bad_line_of_one_format(make_file, header, lines, cause):
    last = len((header + lines).splitlines())
    assert_refused(Status.USAGE, f'line {last}: .*{cause}', 'replay',
                   make_file(f'{header}{lines}\n{END}'))


def test_a_value_cannot_set_another_property(make_file):
    path = make_file(HEADER.replace('"a"', '"a,capture=out"') + END)
    launch('replay', path, cwd=path.parent)
    assert list(path.parent.iterdir()) == [path]


def test_one_machine_only(folder):
    result = launch('--nodes', '2', '--record', folder / 'a',
                    status=Status.USAGE)
    assert b'--record needs one node' in result.stderr


def test_linux_with_link_timing(kernel, folder):
    launch('--kernel', kernel, '--record', folder / 'tape', '--timing', 'link',
           '--exec', 'ehca-pingpong -n 10')
    assert_replays(folder / 'tape')
