# SPDX-License-Identifier: GPL-2.0-or-later
"""What ehca-run does with its options and files; needs no real kernel."""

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
from ehca import Config, Kernel, Machine, Status, paths
from ehca.linux import agent, modules
from pseudo_terminal import Terminal
from support import (CHECKOUT, EHCA_RUN, assert_refused, eventually, launch,
                     named)

KERNEL = fakes.kernel()
MODULAR = fakes.kernel(text=fakes.FEATURES)


@pytest.fixture
def install(new_folder):
    def install(kernel=KERNEL, files=None):
        """Write a kernel and files to a new folder; return its path."""
        folder = new_folder()
        for name, data in {'vmlinux': kernel, **(files or {})}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return folder / 'vmlinux'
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
        'driverless': (MODULAR, Status.NO_DRIVER, 'no ib_ehca.ko'),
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
        assert_refused(Status.NOT_A_KERNEL, 'not a file', '-k', folder)

    @pytest.mark.parametrize('data', named({
        'gzip': gzip.compress(KERNEL),
        'bzip2': bz2.compress(KERNEL),
        'xz': lzma.compress(KERNEL),
        'lzma': lzma.compress(KERNEL, lzma.FORMAT_ALONE),
        'zimage': fakes.elf('.kernel:vmlinux.strip', gzip.compress(KERNEL),
                            machine=20),
    }))
    def test_unpacks(self, install, folder, data):
        options = dry_run('-k', install(data), '--save', folder)
        assert Path(options['-kernel']).read_bytes() == KERNEL

    @pytest.mark.parametrize('release, cpus, cpu, vof', named({
        'oldest': ('2.6.18-8.el5', '1', 'power5+', False),
        'one_cpu': ('3.6.0', '1', 'power5+', True),
        'two_cpus': ('3.6.0', '2', 'power5+', False),
        'newest': ('4.4.302', '1', 'power8', True),
    }))
    def test_cpu_and_firmware(self, install, release, cpus, cpu, vof):
        options = dry_run('-k', install(fakes.kernel(release)), '--cpus', cpus)
        assert options['-cpu'] == cpu
        assert ('x-vof=on' in options) == vof

    def test_hang_at_boot(self, install):
        assert_refused(Status.HANG, 'hangs', '-k', install(),
                       '--hang-timeout', '0.5')

    def test_silent_boot_is_reported_on_a_terminal(self, install, cleanup):
        run = Terminal(cleanup, [EHCA_RUN, '-k', install(), '-e', 'true'])
        run.type(b'', rb'waiting for the boot, \d+ s so far; the console is '
                 rb'empty')


@pytest.fixture
def select(install):
    def select(files, extra=()):
        kernel = Kernel(install(MODULAR, files))
        return modules.select(kernel, None, extra)
    return select


class TestModules:
    def test_flat_folder_loads_all_in_order(self, select):
        chosen = select({'a-test.ko': fakes.module(
            'ib_ehca'), 'ib_ehca.ko.xz': lzma.compress(fakes.module('z-core')),
                         'z_core.ko': fakes.module()})
        assert (modules.dependency_file(chosen)
                == 'z_core.ko:\nib_ehca.ko: z_core.ko\n'
                'a_test.ko: ib_ehca.ko z_core.ko\n')

    @pytest.mark.parametrize('top', named({
        'build': 'drivers',
        'installed': f'lib/modules/{fakes.RELEASE}/kernel',
    }))
    def test_tree_gives_only_what_is_needed(self, select, top):
        chosen = select({f'{top}/hw/ib_ehca.ko': fakes.module('ib_core'),
                         f'{top}/core/ib_core.ko': fakes.module(),
                         f'{top}/net/asked.ko': fakes.module('ib_ehca'),
                         f'{top}/net/other.ko': b'never read'}, ['asked'])
        assert list(chosen) == ['ib_core', 'ib_ehca', 'asked']

    def test_prefers_the_module_of_this_release(self, select):
        chosen = select({'a/ib_ehca.ko': fakes.module(vermagic='2.6.9'),
                         'b/ib_ehca.ko': fakes.module()})
        assert chosen['ib_ehca'].path.parent.name == 'b'

    def test_symbol_versions_allow_another_release(self, select):
        module = fakes.module(vermagic='3.6.1 SMP modversions')
        assert 'ib_ehca' in select({'ib_ehca.ko': module})

    @pytest.mark.parametrize('module, cause', named({
        'release': (fakes.module(vermagic='2.6.24 SMP'),
                    f'for Linux 2.6.24, but the kernel is {fakes.RELEASE}'),
        'little_endian': (fakes.module(order='<'), 'not built for big-endian'),
        'junk': (b'junk', 'not an ELF file'),
        'dependency': (fakes.module('ib_core'), 'ib_ehca.ko needs ib_core.ko'),
        'cycle': (fakes.module('ib_ehca'), 'depend on each other'),
    }))
    def test_refuses(self, install, module, cause):
        assert_refused(Status.BAD_MODULES, cause,
                       '-k', install(MODULAR, {'ib_ehca.ko': module}))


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
                             ['sweep', 'replay', 'rerun', 'diag', 'qmp'])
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
        'error': ('stderr', Status.NOT_A_KERNEL, ['-k', '/']),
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
        qemu, = (int(pid) for file
                 in Path(f'/proc/{launcher.pid}/task').glob('*/children')
                 for pid in file.read_text().split())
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

    def test_two_machines_at_once(self, install, cleanup):
        kernel = install()
        machines = [cleanup.enter_context(Machine(Config(
            kernel=kernel, adapters=[f'ports={ports}']), name=f'node{ports}'))
                    for ports in (1, 2)]
        assert [len(machine.qmp('query-ehca')[0]['ports'])
                for machine in machines] == [1, 2]
        with pytest.raises(Exception, match='^node2: .*did not appear'):
            machines[1].expect('never', timeout=0.1)


class TestAgent:
    def test_replies_may_be_split_anywhere(self):
        replies = agent.Replies()
        for byte in b'R0000O0005X0001H0000E0001\nX0007':
            replies.feed(bytes([byte]))
        assert list(replies.queue) == [
            (b'O', 5, b'X0001'), (b'E', 1, b'\n'), (b'X', 7, b'')]

    def test_reset_drops_half_a_reply(self):
        replies = agent.Replies()
        replies.feed(b'R0000O1000cut')
        replies.reset()
        replies.feed(b'R0000')
        assert replies.starts == 2
