# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher's faults, symbols, stops and debugger."""

import os
import re
import shlex
import subprocess

import pytest

from ehca import Config, Kernel, Status, paths
from ehca.debug.symbolizer import Symbolizer
from ehca.linux import elf, symbols
from ehca.logs import Logs
from kernels import contains
from packages import has_debug_information
from pseudo_terminal import Terminal
from support import (EHCA_RUN, FREE_TWICE, assert_refused, launch, named,
                     needs_gdb)

BAD_EQ = 'hcall=H_ALLOC_RESOURCE,type=eq,set=r4,value=0x1234,count=1'
BAD_REGISTERS = 'hcall=H_ALLOC_RESOURCE,type=cq,set=r9,value=0x3f0000000000'
BAD_KEY = 'hcall=H_ALLOC_RESOURCE,type=mr,set=r6,value=0x1234'
# Old kernels have no SysRq key that crashes them, so end init instead.
KILL_INIT = 'echo exit >/sbin/poweroff; kill $PPID; sleep 60'
SC_1 = 0x44000022
STDX_MASK, STDX = 0xfc0007fe, 0x7c00012a


def reports(result):
    """Each report's rule and its stacks by label, without source lines."""
    return [(rule, {label: [line.strip().partition(' at ')[0]
                            for line in frames.splitlines()
                            if '(inlined)' not in line]
                    for label, frames
                    in re.findall(r'  (.*at)\n((?:    .*\n)+)', stacks)})
            for rule, stacks in re.findall(
                r'ehca0: ([a-z-]+): .*\n((?: .*\n)+)', result.stderr.decode())]


def instruction(data, frame):
    name, offset = frame.split('+')
    address = symbols.table(data).address(name) + int(offset, 16)
    at, = (section.offset + address - section.address
           for section in elf.Elf(data).sections
           if section.flags & elf.EXECUTABLE
           and 0 <= address - section.address < section.size)
    return int.from_bytes(data[at:at + 4])


class TestFaults:
    def test_each_is_reported_once(self):
        result = launch('-f', 'HCALL = query-hca, status=hardware',
                        '-f', 'irq=lost,nth=999', status=1)
        assert re.findall(r'ehca-run: .*', result.stderr.decode()) == [
            "ehca-run: ehca0: fault 'HCALL = query-hca, status=hardware' "
            'fired; hits: 1, matches: 1',
            "ehca-run: warning: ehca0: fault 'irq=lost,nth=999' never fired; "
            'matches: 0', 'ehca-run: the run had 1 fault that never fired:']

    def test_hits_of_a_run_that_times_out(self):
        result = launch('-f', 'irq=lost', '-t', '2', '--check', 'off',
                        status=Status.TIMEOUT)
        assert b"fault 'irq=lost'" in result.stderr

    @pytest.mark.parametrize('spec, cause', named({
        'name': ('hcall=QUERY_HAC', 'one of: any, H_RESET_EVENTS'),
        'property': ('irq=lost,ports=1', "no parameter 'ports'"),
        'two': ('irq=lost;irq=late', "cannot be 'lost;irq=late'"),
        'empty': ('', 'exactly one of'),
    }))
    def test_bad_specification(self, spec, cause):
        result = assert_refused(Status.USAGE, cause,
                                '-f', 'irq=late', '-f', spec)
        assert len(result.stderr.splitlines()) == 1

    def test_only_the_first_adapter_of_node_1(self):
        result = launch('-N', '2', '-a', 'id=z', '-a', '',
                        '-f', 'irq=lost,nth=9999')
        assert re.findall(rb'(\w+): ehca-run: warning: (\w+)',
                          result.stderr) == [(b'node1', b'ehca0')]

    def test_dry_run(self):
        line = launch('-n', '-f', 'irq=lost,nth=2', '-f', 'link=down',
                      '--check', 'off', '--timing', 'link', '--seed', '7',
                      '-a', '', '-a', 'seed=1').stdout.decode()
        assert [word for word in shlex.split(line) if word.startswith(
            'ehca,')] == ['ehca,id=ehca0,check=off,timing=link,seed=7,'
                          'fault=irq=lost,,nth=2;link=down',
                          'ehca,id=ehca1,check=off,timing=link,seed=1']


@pytest.fixture
def start(cleanup):
    def start(*args, **options):
        process = cleanup.enter_context(subprocess.Popen(
            ['timeout', '60', EHCA_RUN, *args], stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
            **options))
        cleanup.callback(process.terminate)
        return process
    return start


class TestBuiltin:
    @pytest.fixture
    def code(self):
        return paths.BUILTIN_GUEST.read_bytes()

    @pytest.mark.parametrize('args', named({
        'warning': [],
        'log': ['--', '-d', 'guest_errors'],
    }))
    def test_hcall(self, code, args):
        (rule, stacks), = reports(launch('-f', FREE_TWICE, *args, status=1))
        assert rule == 'use-after-free'
        assert instruction(code, stacks['at'][0]) == SC_1
        assert 'hca_close+' in ' '.join(stacks['freed at'])
        assert 'hca_open+' in ' '.join(stacks['allocated at'])

    def test_register_access_stops(self, code):
        result = launch('-f', BAD_REGISTERS, '--check', 'stop',
                        status=Status.STOPPED)
        (_, stacks), = reports(result)
        assert instruction(code, stacks['at'][0]) & STDX_MASK == STDX
        assert b'add --gdb or --qmp' in result.stderr

    @pytest.mark.parametrize('clock', named({
        'host': [],
        'icount': ['--deterministic'],
    }))
    def test_only_an_access_has_a_stack(self, code, clock):
        """With the link's timing, a timer finds the key after the doorbell."""
        (_, stacks), = reports(launch('-f', BAD_KEY, *clock, status=1))
        assert instruction(code, stacks['at'][0]) & STDX_MASK == STDX
        result = launch('-f', BAD_KEY, '--timing', 'link', *clock, status=1)
        assert b'ehca0: bad-key: ' in result.stderr
        assert not reports(result)

    def test_stop_waits_for_a_monitor(self, folder, start):
        socket = folder / 'qmp'
        run = start('-f', FREE_TWICE, '--check', 'stop', '--qmp', socket)
        assert any('has stopped' in line for line in run.stderr)
        launch('qmp', socket, 'cont')
        assert run.wait() == 1

    @needs_gdb
    def test_printed_gdb_command(self, folder, start):
        run = start('-f', BAD_REGISTERS, '--check', 'stop',
                    '--gdb', env={**os.environ, 'TMPDIR': str(folder)})
        assert 'waits for gdb' in run.stderr.readline()
        gdb, *args = shlex.split(run.stderr.readline())
        result = launch(*args, '-batch', '-ex', 'bt', '-ex', 'disconnect',
                        program=gdb)
        assert re.search(r'(?s)<io_reg_write\+\d+>:\tstdx .*\n=> .*hca_arm_cq',
                         result.stdout.decode())
        run.terminate()
        run.wait()
        assert list(folder.iterdir()) == []


class TestNames:
    def test_log_in_pieces_with_a_module_that_moves(self):
        log = (b'qemu: info: ehca: module a at 0x1000, 256 bytes\n'
               b'  at 0x24 0x30 0x1008\n'
               b'qemu: info: ehca: module b at 0x1004, 256 bytes\n'
               b'  freed at 0x1000 0x1008\nrest')
        logs = Logs(Config(), '')
        logs.symbolizer = Symbolizer(
            lambda: symbols.Table([(32, '.f')], [48]), {})
        pieces = [logs.got_log(bytes([byte])) for byte in log]
        assert (b''.join([*pieces, logs.got_log(b'')])
                == b'  at\n    f+0x4\n    0x30\n    0x8 [a]\n'
                b'  freed at\n    0x0 [a]\n    0x4 [b]\nrest')

    def test_static_functions_of_one_name(self):
        table = symbols.Table([(0, 'f'), (8, 'g'), (16, 'f')], [48])
        assert [table.unique_address('f', size)
                for size in (8, 32, 4, None)] == [0, 16, None, None]

    def test_system_map(self, folder):
        path = folder / 'System.map'
        path.write_text('c0 T .f\nd0 T _etext\ne0 D f\nf0 d modules\n')
        table = symbols.system_map(path)
        assert [table.name(0xc8), table.name(0xe0),
                table.module_list] == ['f+0x8', None, 0xf0]


class TestLinux:
    def test_failed_load_then_unload_then_panic(self, kernel):
        result = launch(
            '-k', kernel, '--no-load', '-f', BAD_EQ, '-f', FREE_TWICE,
            '-f', 'hcall=H_QUERY_MW,status=H_BUSY', '-e',
            'modprobe ib_ehca; rmmod ib_ehca; modprobe ib_ehca; rmmod ib_ehca;'
            + KILL_INIT, status=Status.PANIC)
        found = reports(result)
        assert found[0][0] == 'bad-handle'
        stacks, = (each for rule, each in found if rule == 'use-after-free')
        for stack, function in ((found[0][1]['at'], 'ehca_create_eq'),
                                (stacks['at'], 'ehca_remove'),
                                (stacks['freed at'], 'ehca_remove'),
                                (stacks['allocated at'], 'ehca_probe')):
            assert re.search(rf'{function}\+0x\w+ \[ib_ehca\]',
                             ' '.join(stack))
            assert instruction(Kernel(kernel).data, stack[0]) == SC_1
        assert result.stderr.count(b'never fired; ') == 1
        assert result.stderr.count(b'hits: 1,') == 2

    @needs_gdb
    def test_gdb_on_a_terminal(self, kernel, cleanup, request):
        gdb = Terminal(cleanup, ['env', 'TERM=dumb', EHCA_RUN, '-k', kernel,
                                 '--gdb', '-f', FREE_TWICE, '--check', 'stop',
                                 '-e', 'rmmod ib_ehca; sleep 600'])
        gdb.type(b'', rb'plpar_hcall\w*\+\d+>:\s+sc +1\s+=> .*\(gdb\) ')
        if (contains(kernel, b'_savegpr0_', 'ib_ehca')
                and not has_debug_information(kernel)):
            request.applymarker(pytest.mark.xfail(
                strict=False, reason='without debug information, gdb cannot '
                'unwind a frame that _savegpr0 has set up'))
        gdb.type(b'bt\n', rb'in \.?ehca_destroy_eq .*in \.?ehca_remove ')
        gdb.finish(b'quit\n', 130)

    @needs_gdb
    def test_breakpoint_in_a_module_that_is_yet_to_load(self, kernel, cleanup):
        gdb = Terminal(cleanup, [
            'env', 'TERM=dumb', EHCA_RUN, '-k', kernel, '--gdb',
            '-e', 'rmmod ib_ehca; modprobe ib_ehca'])
        gdb.type(b'', rb'\(gdb\) ')
        gdb.type(b'break ehca_probe\n', rb'pending.*\(gdb\) ')
        for _load in range(2):
            gdb.type(b'continue\n',
                     rb'Breakpoint 3, (0xd\w+ in )?\.?ehca_probe .*\(gdb\) ')
        gdb.finish(b'quit\n', 130)
