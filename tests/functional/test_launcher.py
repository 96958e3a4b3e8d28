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

import fakes
from ehca import Config, Kernel, Machine, Status, paths
from ehca.linux import agent, modules
from pseudo_terminal import Terminal
from support import EHCA_RUN, Test, cases

CHECKOUT = Path(__file__).resolve().parents[2]
KERNEL = fakes.kernel()
MODULAR = fakes.kernel(text=fakes.FEATURES)


class FakeKernelTest(Test):
    def install(self, kernel=KERNEL, files=None):
        folder = self.folder()
        for name, data in {'vmlinux': kernel, **(files or {})}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return folder / 'vmlinux'

    def dry_run(self, *args):
        """Each of QEMU's options, with the word that follows it."""
        words = shlex.split(self.launch('-n', *args).stdout.decode())
        return dict(zip(words, words[1:]))


class Kernels(FakeKernelTest):
    @cases({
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
    })
    def test_refuses(self, data, status, cause):
        self.assert_refused(status, cause, '--kernel', self.install(data))

    def test_refuses_a_missing_file_and_a_folder(self):
        folder = self.folder()
        self.assert_refused(Status.NOT_A_KERNEL, 'No such', '-k', folder / 'x')
        self.assert_refused(Status.NOT_A_KERNEL, 'not a file', '-k', folder)

    @cases({
        'gzip': [gzip.compress(KERNEL)], 'bzip2': [bz2.compress(KERNEL)],
        'xz': [lzma.compress(KERNEL)],
        'lzma': [lzma.compress(KERNEL, lzma.FORMAT_ALONE)],
        'zimage': [fakes.elf('.kernel:vmlinux.strip', gzip.compress(KERNEL),
                             machine=20)],
    })
    def test_unpacks(self, data):
        options = self.dry_run('-k', self.install(data), '--save',
                               self.folder())
        self.assertEqual(Path(options['-kernel']).read_bytes(), KERNEL)

    @cases({
        'oldest': ('2.6.18-8.el5', '1', 'power5+', False),
        'one_cpu': ('3.6.0', '1', 'power5+', True),
        'two_cpus': ('3.6.0', '2', 'power5+', False),
        'newest': ('4.4.302', '1', 'power8', True),
    })
    def test_suits(self, release, cpus, cpu, vof):
        options = self.dry_run('-k', self.install(fakes.kernel(release)),
                               '--cpus', cpus)
        self.assertEqual(options['-cpu'], cpu)
        self.assertEqual('x-vof=on' in options, vof)

    def test_hang_at_boot(self):
        self.assert_refused(Status.HANG, 'hangs', '-k', self.install(),
                            '--hang-timeout', '0.5')

    def test_a_terminal_hears_of_a_silent_boot(self):
        run = Terminal(self, [EHCA_RUN, '-k', self.install(), '-e', 'true'])
        run.type(b'', rb'waiting for the boot, \d+ s so far; the console is '
                 rb'empty')


class Modules(FakeKernelTest):
    def selected(self, files, extra=()):
        kernel = Kernel(self.install(MODULAR, files))
        return modules.select(kernel, None, extra)

    def test_flat_loads_all_in_order(self):
        chosen = self.selected({
            'a-test.ko': fakes.module('ib_ehca'),
            'ib_ehca.ko.xz': lzma.compress(fakes.module('z-core')),
            'z_core.ko': fakes.module()})
        self.assertEqual(modules.dependency_file(chosen),
                         'z_core.ko:\nib_ehca.ko: z_core.ko\n'
                         'a_test.ko: ib_ehca.ko z_core.ko\n')

    @cases({'build': ['drivers'],
            'installed': [f'lib/modules/{fakes.RELEASE}/kernel']})
    def test_tree_gives_only_what_is_needed(self, top):
        chosen = self.selected({
            f'{top}/hw/ib_ehca.ko': fakes.module('ib_core'),
            f'{top}/core/ib_core.ko': fakes.module(),
            f'{top}/net/asked.ko': fakes.module('ib_ehca'),
            f'{top}/net/other.ko': b'never read'}, ['asked'])
        self.assertEqual(list(chosen), ['ib_core', 'ib_ehca', 'asked'])

    def test_prefers_this_kernels(self):
        chosen = self.selected({'a/ib_ehca.ko': fakes.module(vermagic='2.6.9'),
                                'b/ib_ehca.ko': fakes.module()})
        self.assertEqual(chosen['ib_ehca'].path.parent.name, 'b')

    def test_symbol_versions_allow_another_release(self):
        module = fakes.module(vermagic='3.6.1 SMP modversions')
        self.assertIn('ib_ehca', self.selected({'ib_ehca.ko': module}))

    @cases({
        'release': (fakes.module(vermagic='2.6.24 SMP'),
                    f'for Linux 2.6.24, but the kernel is {fakes.RELEASE}'),
        'little_endian': (fakes.module(order='<'), 'not built for big-endian'),
        'junk': (b'junk', 'not an ELF file'),
        'dependency': (fakes.module('ib_core'), 'ib_ehca.ko needs ib_core.ko'),
        'cycle': (fakes.module('ib_ehca'), 'depend on each other'),
    })
    def test_refuses(self, module, cause):
        self.assert_refused(Status.BAD_MODULES, cause, '-k',
                            self.install(MODULAR, {'ib_ehca.ko': module}))


class Options(FakeKernelTest):
    def test_reach_qemu(self):
        kernel = self.install()
        options = self.dry_run(
            '-k', kernel, '-a', 'ports=1,link=off', '--memory', '768',
            '-p', 'nr_ports=1', '--append', 'a="b c"', '--', '-name', 'x y')
        expected = {
            '-kernel': str(kernel), '-m': '768', '-name': 'x y',
            '-device': 'ehca,id=ehca0,ports=1,link=off',
            '-append': 'console=hvc0 xmon=off ib_ehca.nr_ports=1 a="b c"'}
        self.assertEqual({name: options[name] for name in expected}, expected)

    def test_memory_that_it_asks_for_is_accepted(self):
        big = self.folder() / 'big'
        big.write_bytes(bytes(70 << 20))
        args = ['-k', self.install(), '--copy', big, '--memory']
        self.assert_refused(Status.USAGE, 'need --memory 512 ', *args, '256')
        self.assertEqual(self.dry_run(*args, '512')['-m'], '512')

    @cases({
        'cpus': ('positive', '--cpus', '0'),
        'timeout': ('seconds', '--timeout', 'nan'),
        'param': ('NAME=VALUE', '--param', 'debug_level'),
        'append': ('shorter', '--append', 'x' * 512),
        'copy_missing': ('No such file', '--copy', 'no-such-file'),
        'copy_device': ('Not a file', '--copy', '/dev/zero'),
        'copy_clash': ('both', '--copy', 'a/x', '--copy', 'b/x'),
        'modules': ('not a folder', '--modules', 'no-such-folder'),
        'little_memory': ('multiple of 256 MiB, not 64', '--memory', '64'),
        'odd_memory': ('multiple of 256 MiB, not 600', '--memory', '600'),
    })
    def test_refuses(self, cause, *args):
        self.assert_refused(Status.USAGE, cause, '-k', self.install(), *args)

    def test_exec_needs_a_kernel(self):
        self.assert_refused(Status.USAGE, 'needs --kernel', '--exec', 'true')

    def test_qmp_socket_replaces_no_file(self):
        kernel = self.install()
        self.assert_refused(Status.USAGE, 'exists', '--qmp', kernel)
        self.assertEqual(kernel.read_bytes(), KERNEL)


class Usage(Test):
    @cases({
        'command': ("did you mean 'sweep'", 'swep', '-k', 'x'),
        'late_command': ("'sweep' must come first", '-k', 'x', 'sweep'),
        'help': ("did you mean '--help'", 'help'),
        'option': ("'--kernal'; did you mean '--kernel'", '--kernal=x'),
        'option_of_a_command': ("did you mean '--junit'", 'sweep', '-k', 'x',
                                '--junti', 'x'),
        'bare_kernel': ('say --kernel .*test_launcher', __file__),
        'unquoted': ('quote the command', '-k', 'x', '-e', 'ls', '-l'),
        'qemu_option': ("go after '--'", '-d', 'guest_errors'),
        'unit': ('number of MiB', '--memory', '1G'),
        'no_operand': ('required: FILE', 'replay'),
        'file': ('/dev/null/x: Not a directory$', '-n', '--save',
                 '/dev/null/x'),
    })
    def test_mistake(self, cause, *args):
        self.assert_refused(Status.USAGE, cause, *args)

    @cases({name: [name] for name in 'sweep replay rerun diag qmp'.split()})
    def test_help(self, command):
        self.assertRegex(self.launch('--help').stdout.decode(),
                         f'(?m)^  {command}  +[a-z]')
        self.assertRegex(self.launch(command, '--help').stdout.decode(),
                         f'^usage: ehca-run {command} ')

    def test_adapter_help(self):
        self.assertIn(b'  model=', self.launch('--adapter', 'help').stdout)

    def test_version(self):
        version = re.search(r"\bversion: '(.*?)'",
                            (CHECKOUT / 'meson.build').read_text())[1]
        self.assertEqual(self.launch('--version').stdout.decode(),
                         f'ehca-run (qemu-ehca) {version}\n')

    @cases({'help': ('stdout', 141, '--help'),
            'dry_run': ('stdout', 141, '-n'),
            'error': ('stderr', Status.NOT_A_KERNEL, '-k', '/')})
    def test_closed_pipe(self, stream, status, *args):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        result = subprocess.run([EHCA_RUN, *args], check=False, **{
            'stdout': subprocess.PIPE, 'stderr': subprocess.PIPE,
            stream: writer})
        self.assertEqual((result.returncode, result.stdout or result.stderr),
                         (status, None if stream == 'stderr' else b''))

    @cases({'checkout': (['meson.build'], {}, 'build/qemu-.*; run make'),
            'installed': ([], {}, 'qemu-.*; install qemu-ehca again'),
            'named': ([], {'EHCA_QEMU': 'x'}, 'x is .* unset EHCA_QEMU')})
    def test_missing_emulator(self, files, variables, message):
        root = self.folder().resolve()
        shutil.copytree(Path(paths.__file__).parent, root / 'python/ehca')
        for name in files:
            (root / name).touch()
        result = self.launch(
            '-c', 'import ehca.config; ehca.config.emulator()', status=1,
            program=sys.executable, cwd=root,
            env={'PYTHONPATH': 'python', **variables})
        self.assertRegex(result.stderr.decode(),
                         f'Error: {re.escape(str(root))}/{message}')


class Running(FakeKernelTest):
    def start(self):
        """Returns the launcher, QEMU's process ID and the QMP socket."""
        folder = self.folder()
        socket = folder / 'qmp'
        launcher = self.enterContext(subprocess.Popen(
            [EHCA_RUN, '-k', self.install(), '-e', 'true', '--qmp', socket],
            cwd=folder, env={**os.environ, 'TMPDIR': str(folder)},
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)))
        self.addCleanup(launcher.terminate)
        self.eventually(socket.exists, True)
        self.launch('qmp', socket, 'query-status')
        qemu, = (int(pid) for file
                 in Path(f'/proc/{launcher.pid}/task').glob('*/children')
                 for pid in file.read_text().split())
        return launcher, qemu, socket

    @cases({'ctrl_c': (signal.SIGINT, 130), 'term': (signal.SIGTERM, 143),
            'hangup': (signal.SIGHUP, 129), 'kill': (signal.SIGKILL, -9)})
    def test_nothing_is_left_after(self, number, status):
        launcher, qemu, socket = self.start()
        launcher.send_signal(number)
        self.assertEqual(launcher.wait(30), status)
        self.eventually(Path(f'/proc/{qemu}/exe').exists, False)
        self.assertEqual(list(socket.parent.iterdir()), [])
        self.assertEqual(launcher.stderr.read(), b'')

    def test_qemu_dies(self):
        launcher, qemu, socket = self.start()
        os.kill(qemu, signal.SIGKILL)
        self.assertEqual(launcher.wait(30), Status.QEMU)
        self.assertIn(b'signal: Killed', launcher.stderr.read())
        self.assertFalse(socket.exists())

    def test_qmp_by_hand(self):
        _, _, socket = self.start()
        self.launch('qmp', socket, 'ehca-set-link', 'adapter=ehca0',
                    'port=0x2', 'up=false')
        adapter, = json.loads(self.launch('qmp', socket, 'query-ehca').stdout)
        self.assertEqual([port['link'] for port in adapter['ports']],
                         [True, False])
        self.assert_refused(Status.FAILED, 'nonsense', 'qmp', socket,
                            'ehca-inject-event', 'event=nonsense')
        self.assert_refused(Status.QEMU, 'No such file', 'qmp',
                            socket.with_name('other'), 'query-ehca')

    def test_two_machines_at_once(self):
        kernel = self.install()
        machines = [self.enterContext(Machine(Config(
            kernel=kernel, adapters=[f'ports={ports}']), name=f'node{ports}'))
            for ports in (1, 2)]
        self.assertEqual([len(machine.qmp('query-ehca')[0]['ports'])
                          for machine in machines], [1, 2])
        with self.assertRaisesRegex(Exception, '^node2: .*did not appear'):
            machines[1].expect('never', timeout=0.1)


class Agent(Test):
    def test_replies_may_be_split_anywhere(self):
        replies = agent.Replies()
        for byte in b'R0000O0005X0001H0000E0001\nX0007':
            replies.feed(bytes([byte]))
        self.assertEqual(list(replies.queue), [
            (b'O', 5, b'X0001'), (b'E', 1, b'\n'), (b'X', 7, b'')])

    def test_reset_drops_half_a_reply(self):
        replies = agent.Replies()
        replies.feed(b'R0000O1000cut')
        replies.reset()
        replies.feed(b'R0000')
        self.assertEqual(replies.starts, 2)
