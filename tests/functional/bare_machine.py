# SPDX-License-Identifier: GPL-2.0-or-later
"""A pseries machine whose firmware is a few lines of assembly.

The tests of QEMU's own behaviour use it.  It can run under the host's gdb,
which holds the vCPU's thread at a chosen point and so decides a race.
"""

import contextlib
import json
import os
import select
import socket
import subprocess
import time

from ehca import paths
from ehca.debug.debugger import GDB
from kernels import cross_tool

TIMEOUT = 30

# A program and its test exchange doublewords at these addresses.
READY, GO, RESULT = 0x4000, 0x4008, 0x4010

# A program starts at "main".  An interrupt leads to "handler", if it has one.
PRELUDE = f'''
    .set READY, {READY}; .set GO, {GO}; .set RESULT, {RESULT}
    .set H_PUT_TCE, 0x20; .set H_GET_TERM_CHAR, 0x54
    .set H_PUT_TERM_CHAR, 0x58; .set H_CPPR, 0x68; .set H_IPI, 0x6c
    .set H_XIRR, 0x74; .set H_CEDE, 0xe0; .set H_QUERY_HCA, 0x180
    .set H_REGISTER_LOGICAL_LAN, 0x114; .set H_ADD_LOGICAL_LAN_BUFFER, 0x11c

    .macro load reg, value
    lis \\reg, (\\value)@highest
    ori \\reg, \\reg, (\\value)@higher
    sldi \\reg, \\reg, 32
    oris \\reg, \\reg, (\\value)@high
    ori \\reg, \\reg, (\\value)@l
    .endm

    .macro hcall opcode, arguments:vararg
    .set .Lreg, 3
    .irp value, \\opcode, \\arguments
    .ifnb \\value
    load .Lreg, \\value
    .set .Lreg, .Lreg + 1
    .endif
    .endr
    sc 1
    .endm

    .macro signal address
    li %r0, 1
    std %r0, \\address(0)
    .endm

    .macro await address
.Lawait\\@:
    ld %r0, \\address(0)
    cmpdi %r0, 0
    beq .Lawait\\@
    .endm

    .macro enable_interrupts
    mfmsr %r0
    ori %r0, %r0, 0x8000
    mtmsrd %r0, 1
    .endm

    .macro decrementer ticks
    load %r3, \\ticks
    mtdec %r3
    .endm

    .macro sleep ticks
    decrementer \\ticks
    hcall H_CEDE
    b .
    .endm

    .org 0x100
    b main
    .irp vector, 0x500, 0x900
    .org \\vector
    b handler
    .endr
    .org 0x1000
'''
POSTLUDE = '''
    .ifndef handler
handler:
    b .
    .endif
'''
MACHINE = ('pseries,ic-mode=xics,cap-cfpc=broken,cap-sbbc=broken,'
           'cap-ibs=broken,cap-ccf-assist=off')


def wait_for(get, what):
    """Return the first true value of get()."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := get()):
        assert time.monotonic() < deadline, f'timeout while waiting for {what}'
        time.sleep(0.005)
    return value


def assemble(program, image):
    elf = image.with_suffix('.o')
    subprocess.run([cross_tool('as'), '-a64', '-mbig', '-mpower5', '-o', elf],
                   input=PRELUDE + program + POSTLUDE, text=True, check=True)
    subprocess.run([cross_tool('objcopy'), '-O', 'binary', elf, image],
                   check=True)


class Lines:
    """Lines of text over a socket, or over two pipes."""

    def __init__(self, reader, writer=None):
        self._reader, self._writer = reader, writer or reader
        self._pending = b''

    def send(self, line):
        os.write(self._writer.fileno(), line.encode() + b'\n')

    def receive(self, *prefixes):
        """The next line, or the next that starts with one of the prefixes."""
        while True:
            while b'\n' not in self._pending:
                ready, _, _ = select.select([self._reader], [], [], TIMEOUT)
                assert ready, 'timeout while waiting for a reply'
                data = os.read(self._reader.fileno(), 4096)
                assert data, 'the process has ended'
                self._pending += data
            line, self._pending = self._pending.split(b'\n', 1)
            if line.decode().startswith(prefixes or ''):
                return line.decode().strip()


class Gdb:
    """The host's gdb, running QEMU.  A breakpoint stops only one thread."""

    COMMAND = [GDB, '-nx', '-q', '--interpreter=mi',
               '-iex', 'set debuginfod enabled off',
               '-iex', 'set auto-solib-add off',
               '-iex', 'set startup-with-shell off',
               '-iex', 'set disable-randomization off',
               '-iex', 'set mi-async on', '-iex', 'set non-stop on', '--args']

    def __init__(self, process):
        self._lines = Lines(process.stdout, process.stdin)
        self._thread = None
        self._command('-exec-run')

    def _command(self, command):
        self._lines.send(command)
        reply = self._lines.receive('^')
        assert not reply.startswith('^error'), f'{command}: {reply}'

    def await_stop(self):
        stop = self._lines.receive('*stopped')
        assert 'reason="exited' not in stop and 'signal-' not in stop, stop
        self._thread = stop.split(',thread-id="')[1].split('"')[0]

    def break_at(self, function):
        self._command(f'-break-insert -t *{function}')

    def advance_to(self, function):
        self._command(f'-break-insert -t -p {self._thread} *{function}')
        self.release()
        self.await_stop()

    def finish_function(self):
        self._command(f'-exec-finish --thread {self._thread}')
        self.await_stop()

    def release(self):
        self._command(f'-exec-continue --thread {self._thread}')


class BareMachine(contextlib.ExitStack):
    """QEMU, stopped, with the folder as its working directory."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._their_ends = []

    def channel(self):
        """A socket, and the descriptor that its peer will have in QEMU."""
        ours, theirs = map(self.enter_context, socket.socketpair())
        ours.settimeout(TIMEOUT)
        self._their_ends.append(theirs)
        return ours, theirs.fileno()

    def start(self, program, options='', *, qtest=True, gdb=False,
              accel='tcg'):
        """Record and replay need qtest=False: they would log its input."""
        assemble(program, self.folder / 'firmware')
        monitor, fd = self.channel()
        self._monitor = Lines(monitor)
        options = (f'-nodefaults -display none -S -machine {MACHINE} -m 512 '
                   f'-accel {accel} -bios firmware -mon qmp,mode=control '
                   f'-chardev socket,id=qmp,fd={fd} {options}')
        if qtest:
            channel, fd = self.channel()
            self._qtest = Lines(channel)
            options += (f' -chardev socket,id=test,fd={fd} '
                        '-qtest chardev:test -qtest-log none')
        command = [paths.existing(paths.QEMU), *options.split()]
        if gdb:
            command = [*Gdb.COMMAND, *command]
        self.process = self.enter_context(subprocess.Popen(
            ['setpriv', '--pdeathsig', 'KILL', '--', *command],
            cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            pass_fds=[end.fileno() for end in self._their_ends]))
        # The kernel ends a QEMU whose gdb has been killed.
        self.callback(self.process.kill)
        for end in self._their_ends:
            end.close()
        if gdb:
            self.gdb = Gdb(self.process)
        self.events = []
        self._monitor.receive('{"QMP"')
        self.qmp('qmp_capabilities')

    def qmp(self, command, **arguments):
        self._monitor.send(json.dumps({'execute': command, 'id': command,
                                       'arguments': arguments}))
        while 'id' not in (reply := json.loads(self._monitor.receive())):
            if 'event' in reply:
                self.events.append(reply['event'])
        assert 'return' in reply, reply
        return reply['return']

    def run_to(self, function):
        """Start the CPU, and let gdb hold it at this function of QEMU."""
        self.gdb.break_at(function)
        # The held thread may have the lock that QEMU needs to reply.  qmp()
        # skips this reply, which has no ID.
        self._monitor.send('{"execute": "cont"}')
        self.gdb.await_stop()

    def hmp(self, line):
        return self.qmp('human-monitor-command', **{'command-line': line})

    def qtest(self, *words):
        self._qtest.send(' '.join(map(str, words)))
        status, *values = self._qtest.receive().split()
        assert status == 'OK', values
        return [int(value, 0) for value in values]

    def run_main_loop(self):
        """Return when QEMU's main loop has run at least once in full."""
        for _ in range(3):
            self.qmp('query-status')

    def read(self, address):
        return int(self.hmp(f'xp /gx {address}').split()[1], 16)

    def await_value(self, address):
        return wait_for(lambda: self.read(address),
                        f'the guest to write to {address:#x}')

    def await_status(self, status):
        wait_for(lambda: self.qmp('query-status')['status'] == status,
                 f'the status "{status}"')

    def quit(self):
        self.qmp('quit')
        assert self.process.wait(TIMEOUT) == 0
