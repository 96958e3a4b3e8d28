# SPDX-License-Identifier: GPL-2.0-or-later
"""What ehca-run does with its options and files, mostly with fake kernels."""

import bz2
import gzip
import json
import lzma
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fakes
from ehca import Config, Error, Machine, Status, paths
from ehca.linux import agent
from pseudo_terminal import Terminal
from support import (CHECKOUT, EHCA_RUN, STANDIN, assert_refused, children,
                     eventually, launch, named)

KERNEL = fakes.kernel()


@pytest.fixture
def install(new_folder):
    def install(kernel=KERNEL):
        """Write a kernel to a new folder, and return its path."""
        return fakes.write_tree(new_folder(), {'vmlinux': kernel}) / 'vmlinux'
    return install


def dry_run(*args):
    """Each of QEMU's options, with the word that follows it."""
    words = shlex.split(launch('-n', *args).stdout.decode())
    return dict(zip(words, words[1:]))


class TestKernels:
    @pytest.mark.parametrize('data, status, cause', named({
        'empty': (b'', Status.NOT_A_KERNEL, 'not an ELF file'),
        'text': (b'hello\n', Status.NOT_A_KERNEL, 'not an ELF file'),
        'cut_header': (KERNEL[:30], Status.NOT_A_KERNEL, 'truncated'),
        'cut_body': (KERNEL[:150], Status.NOT_A_KERNEL, 'truncated'),
        'cut_gzip': (gzip.compress(KERNEL)[:40], Status.NOT_A_KERNEL,
                     'damaged gzip'),
        'zstd': (b'\x28\xb5\x2f\xfd', Status.NOT_A_KERNEL, 'zstd; unpack it'),
        'module': (fakes.module(), Status.NOT_A_KERNEL, 'not a Linux kernel'),
        'x86_64': (fakes.kernel(order='<', machine=62),
                   Status.WRONG_ARCHITECTURE, 'built for x86-64'),
        'bzimage': (bytes(0x202) + b'HdrS', Status.WRONG_ARCHITECTURE, 'x86'),
        'little_endian': (fakes.kernel(order='<'), Status.LITTLE_ENDIAN,
                          'little-endian'),
        'driverless': (fakes.MODULAR, Status.NO_DRIVER, 'no ib_ehca.ko'),
        'no_initramfs': (fakes.kernel(text=b'hvterm1'), Status.NO_USER_SPACE,
                         'CONFIG_BLK_DEV_INITRD'),
        'no_console': (fakes.kernel(text=b'TRAILER!!!'), Status.NO_USER_SPACE,
                       'CONFIG_HVC_CONSOLE'),
        'no_trampoline': (fakes.kernel(text=b'hvterm1 TRAILER!!!'),
                          Status.NO_USER_SPACE, 'PPC_OF_BOOT_TRAMPOLINE'),
    }))
    def test_refuses(self, install, data, status, cause):
        assert_refused(status, cause, '--kernel', install(data))

    def test_refuses_a_missing_file_and_a_folder(self, folder):
        assert_refused(Status.NOT_A_KERNEL, 'No such', '-k', folder / 'x')
        assert_refused(Status.NOT_A_KERNEL, 'holds no kernel', '-k', folder)
        assert_refused(Status.NOT_A_KERNEL, 'not a file', '-k', '/dev/zero')

    @pytest.mark.parametrize('data', named({
        'gzip': gzip.compress(KERNEL),
        'gzip_and_signature': gzip.compress(KERNEL) + b'signature',
        'bzip2': bz2.compress(KERNEL),
        'xz': lzma.compress(KERNEL),
        'lzma': lzma.compress(KERNEL, lzma.FORMAT_ALONE),
        'zimage': fakes.elf('.kernel:vmlinux.strip', gzip.compress(KERNEL),
                            machine=20),
    }))
    def test_unpacks(self, install, folder, data):
        options = dry_run('-k', install(data), '--save', folder)
        assert Path(options['-kernel']).read_bytes() == KERNEL

    @pytest.mark.parametrize('release, cpus, cpu', named({
        'oldest': ('2.6.18-8.el5', '1', 'power5+'),
        'one_cpu': ('3.6.0', '1', 'power5+'),
        'two_cpus': ('3.6.0', '2', 'power5+'),
        'newest': ('4.4.302', '1', 'power8'),
    }))
    def test_cpu_and_firmware(self, install, release, cpus, cpu):
        args = '-k', install(fakes.kernel(release)), '--cpus', cpus
        options = dry_run(*args)
        assert options['-cpu'] == cpu
        assert 'x-vof=on' in options
        assert 'x-vof=on' not in dry_run(*args, '--firmware', 'slof')

    def test_hang_at_boot(self, install):
        assert_refused(Status.HANG, 'hangs', '-k', install(),
                       '--hang-timeout', '0.5')

    def test_silent_boot_is_reported_on_a_terminal(self, install, cleanup):
        run = Terminal(cleanup, [EHCA_RUN, '-k', install(), '-e', 'true'])
        run.type(b'', rb'waiting for the boot, \d+ s so far; the console is '
                 rb'empty')


class TestOptions:
    def test_reach_qemu(self, install):
        kernel = install()
        options = dry_run(
            '-k', kernel, '-a', 'ports=1,link=off', '--memory', '768',
            '-p', 'nr_ports=1', '--append', 'a="b c"', '--', '-name', 'x y')
        expected = {
            '-kernel': str(kernel), '-m': '768', '-name': 'x y',
            '-device': 'ehca,id=ehca0,ports=1,link=off',
            '-append': 'console=hvc0 xmon=off ib_ehca.nr_ports=1 a="b c"'}
        assert {name: options[name] for name in expected} == expected

    def test_advised_memory_size_is_accepted(self, folder, install):
        big = folder / 'big'
        big.write_bytes(bytes(70 << 20))
        args = ['-k', install(), '--copy', big, '--memory']
        assert_refused(Status.USAGE, 'need --memory 512 ', *args, '256')
        assert dry_run(*args, '512')['-m'] == '512'

    @pytest.mark.parametrize('cause, args', named({
        'cpus': ('positive', ['--cpus', '0']),
        'timeout': ('seconds', ['--timeout', 'nan']),
        'param': ('NAME=VALUE', ['--param', 'debug_level']),
        'append': ('shorter', ['--append', 'x' * 512]),
        'copy_missing': ('No such file', ['--copy', 'no-such-file']),
        'copy_device': ('Not a file', ['--copy', '/dev/zero']),
        'copy_clash': ('both', ['--copy', 'a/x', '--copy', 'b/x']),
        'modules': ('not a folder', ['--modules', 'no-such-folder']),
        'fault': ('U.00A0 NO-BREAK SPACE', ['-f', 'irq=lost,\u00a0nth=1']),
        'loadvm': ('-loadvm skips the boot', ['--', '-loadvm', 'x']),
        'overlay': ('not a folder', ['--overlay', __file__]),
        'disk': ('not a file', ['--disk', 'no-such-file']),
        'empty_out': ('is empty', ['--out', '']),
        'long_time': ('seconds', ['-t', '9' * 400]),
        'little_memory': ('multiple of 256 MiB, not 64', ['--memory', '64']),
        'odd_memory': ('multiple of 256 MiB, not 600', ['--memory', '600']),
    }))
    def test_refuses(self, install, cause, args):
        assert_refused(Status.USAGE, cause, '-k', install(), *args)

    def test_exec_needs_a_kernel(self):
        assert_refused(Status.USAGE, 'needs --kernel', '--exec', 'true')

    def test_qmp_socket_replaces_no_file(self, install):
        kernel = install()
        assert_refused(Status.USAGE, 'exists', '--qmp', kernel)
        assert kernel.read_bytes() == KERNEL


class TestUsage:
    @pytest.mark.parametrize('cause, args', named({
        'command': ("did you mean 'sweep'", ['swep', '-k', 'x']),
        'late_command': ("'sweep' must come first", ['-k', 'x', 'sweep']),
        'help': ("did you mean '--help'", ['help']),
        'option': ("'--kernal'; did you mean '--kernel'", ['--kernal=x']),
        'option_of_a_command': ("did you mean '--junit'",
                                ['sweep', '-k', 'x', '--junti', 'x']),
        'bare_kernel': ('say --kernel .*test_launcher', [__file__]),
        'unquoted': ('quote the command', ['-k', 'x', '-e', 'ls', '-l']),
        'qemu_option': ("go after '--'", ['-d', 'guest_errors']),
        'unit': ('number of MiB', ['--memory', '1G']),
        'no_operand': ('required: FILE', ['replay']),
        'file': ('/dev/null/x: Not a directory$',
                 ['-n', '--save', '/dev/null/x']),
    }))
    def test_mistake(self, cause, args):
        assert_refused(Status.USAGE, cause, *args)

    @pytest.mark.parametrize('command',
                             ['sweep', 'replay', 'rerun', 'diag', 'qmp',
                              'monitor'])
    def test_help(self, command):
        assert re.search(f'(?m)^  {command}  +[a-z]',
                         launch('--help').stdout.decode())
        assert re.search(f'^usage: ehca-run {command} ',
                         launch(command, '--help').stdout.decode())

    def test_adapter_help(self):
        assert b'  model=' in launch('--adapter', 'help').stdout

    def test_version(self):
        version = re.search(r"\bversion: '(.*?)'",
                            (CHECKOUT / 'meson.build').read_text())[1]
        assert (launch('--version').stdout.decode()
                == f'ehca-run (qemu-ehca) {version}\n')

    @pytest.mark.parametrize('stream, status, args', named({
        'help': ('stdout', 141, ['--help']),
        'dry_run': ('stdout', 141, ['-n']),
        'error': ('stderr', Status.NOT_A_KERNEL, ['-k', '/dev/null']),
    }))
    def test_closed_pipe(self, cleanup, stream, status, args):
        reader, writer = os.pipe()
        os.close(reader)
        cleanup.callback(os.close, writer)
        result = subprocess.run([EHCA_RUN, *args], check=False, **{
            'stdout': subprocess.PIPE, 'stderr': subprocess.PIPE,
            stream: writer})
        assert ((result.returncode, result.stdout or result.stderr)
                == (status, None if stream == 'stderr' else b''))

    @pytest.mark.parametrize('files, variables, message', named({
        'checkout': (['meson.build'], {}, 'build/qemu-.*; run make'),
        'installed': ([], {}, 'qemu-.*; install qemu-ehca again'),
        'named': ([], {'EHCA_QEMU': 'x'}, 'x is .* unset EHCA_QEMU'),
    }))
    def test_missing_emulator(self, folder, files, variables, message):
        root = folder.resolve()
        shutil.copytree(Path(paths.__file__).parent, root / 'python/ehca')
        for name in files:
            (root / name).touch()
        result = launch(
            '-c', 'from ehca.qemu.command import emulator; emulator()',
            status=1, program=sys.executable, cwd=root,
            env={'PYTHONPATH': 'python', **variables})
        assert re.search(f'Error: {re.escape(str(root))}/{message}',
                         result.stderr.decode())


@pytest.fixture
def start(new_folder, install, cleanup):
    def start():
        """Return the launcher, QEMU's process ID and the QMP socket."""
        folder = new_folder()
        socket = folder / 'qmp'
        launcher = cleanup.enter_context(subprocess.Popen(
            [EHCA_RUN, '-k', install(), '-e', 'true', '--qmp', socket],
            cwd=folder, env={**os.environ, 'TMPDIR': str(folder)},
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)))
        cleanup.callback(launcher.terminate)
        eventually(socket.exists, True)
        launch('qmp', socket, 'query-status')
        qemu, = children(launcher.pid)
        return launcher, qemu, socket
    return start


class TestRunning:
    @pytest.mark.parametrize('number, status', named({
        'ctrl_c': (signal.SIGINT, 130),
        'term': (signal.SIGTERM, 143),
        'hangup': (signal.SIGHUP, 129),
        'kill': (signal.SIGKILL, -9),
    }))
    def test_nothing_is_left_after(self, start, number, status):
        launcher, qemu, socket = start()
        launcher.send_signal(number)
        assert launcher.wait(30) == status
        eventually(Path(f'/proc/{qemu}/exe').exists, False)
        assert list(socket.parent.iterdir()) == []
        assert launcher.stderr.read() == b''

    def test_qemu_dies(self, start):
        launcher, qemu, socket = start()
        os.kill(qemu, signal.SIGKILL)
        assert launcher.wait(30) == Status.QEMU
        assert b'signal: Killed' in launcher.stderr.read()
        assert not socket.exists()

    def test_qmp_by_hand(self, start):
        _, _, socket = start()
        launch('qmp', socket, 'ehca-set-link', 'adapter=ehca0',
               'port=0x2', 'up=false')
        adapter, = json.loads(launch('qmp', socket, 'query-ehca').stdout)
        assert [port['link'] for port in adapter['ports']] == [True, False]
        assert_refused(Status.FAILED, 'nonsense', 'qmp', socket,
                       'ehca-inject-event', 'event=nonsense')
        assert_refused(Status.QEMU, 'No such file', 'qmp',
                       socket.with_name('other'), 'query-ehca')

    def test_monitor_by_hand(self, start):
        _, _, socket = start()
        assert b'port=2' in launch('monitor', socket, 'info', 'ehca').stdout
        assert re.search(rb'^0x\w+: +\w+ +[a-z]+',
                         launch('monitor', socket, 'x/1i $pc').stdout)
        for line in 'nonsense', 'info nonsense', 'info ehca nonsense', 'x/1i':
            assert_refused(Status.FAILED, line, 'monitor', socket, line)

    def test_monitor_at_the_end_of_a_run(self):
        args = ['-k', STANDIN, '--monitor', 'info ehca']
        assert re.match(rb'(?s)first\n.*port=2',
                        launch(*args, '-e', 'echo first\n;').stdout)
        assert b'port=2' in launch(*args, '-t', '0.1', '-e', 'wait;',
                                   status=Status.TIMEOUT).stdout
        launch(*args, '--monitor', 'typo', '-e', 'true', status=Status.USAGE)

    def test_reply_after_a_timeout_is_not_the_next_one(self, install):
        with Machine(Config(kernel=install())) as machine:
            qemu, = children(os.getpid())
            machine.config = Config(hang_timeout=0.2)
            os.kill(qemu, signal.SIGSTOP)
            with pytest.raises(Error, match='did not answer query-ehca'):
                machine.qmp('query-ehca')
            os.kill(qemu, signal.SIGCONT)
            machine.config = Config()
            assert machine.qmp('query-status')['running']

    def test_two_machines_at_once(self, install, cleanup):
        kernel = install()
        machines = [cleanup.enter_context(Machine(Config(
            kernel=kernel, adapters=[f'ports={ports}']), name=f'node{ports}'))
                    for ports in (1, 2)]
        assert [len(machine.qmp('query-ehca')[0]['ports'])
                for machine in machines] == [1, 2]
        with pytest.raises(Exception, match='^node2: .*did not appear'):
            machines[1].expect('never', timeout=0.1)


class TestScripts:
    @pytest.mark.parametrize('script', named({
        'crlf': b'echo a\r\nb\r\n;',
        'byte_order_mark': b'\xef\xbb\xbfecho a\nb\n;',
    }))
    @pytest.mark.parametrize('args', [[], ['--journal', 'j']])
    def test_as_editors_save_them(self, folder, script, args):
        assert launch('-k', STANDIN, *args, input=script,
                      cwd=folder).stdout == b'a\nb\n'

    def test_utf_16(self):
        assert b'save it as UTF-8' in launch(
            '-k', STANDIN, input='true'.encode('utf-16'), status=2).stderr

    def test_in_an_ascii_locale(self):
        assert launch('-k', STANDIN, input='echo \xe9;'.encode(), env={
            **os.environ, 'LC_ALL': 'C', 'PYTHONUTF8': '0'}
        ).stdout.decode() == '\xe9'

    def test_invisible_character_in_a_command(self, newest_kernel):
        assert b'U+00A0' in launch('-k', newest_kernel,
                                   '-e', 'ls\u00a0/; true').stderr


class TestAgent:
    def test_replies_may_be_split_anywhere(self):
        replies = agent.Replies()
        for byte in b'R0000O0005X0001H0000E0001\nX0007':
            replies.feed(bytes([byte]))
        assert list(replies.queue) == [
            (b'O', 5, b'X0001'), (b'E', 1, b'\n'), (b'X', 7, b'')]

    def test_junk_is_not_kept(self):
        replies = agent.Replies()
        replies.feed(b'junk' * 1000 + b'X00')
        assert len(replies._pending) < 5
        replies.feed(b'07')
        assert replies.pop().number == 7

    def test_reset_drops_half_a_reply(self):
        replies = agent.Replies()
        replies.feed(b'R0000O1000cut')
        replies.reset()
        replies.feed(b'R0000')
        assert replies.starts == 2
