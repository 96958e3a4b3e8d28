# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run and the initramfs on real kernels."""

import gzip
import hashlib
import shlex
import unittest

from ehca import Config, Error, Guest, Kernel, Status
from pseudo_terminal import Terminal
from support import EHCA_RUN, KERNELS, Test, for_each_kernel

CRASH = 'echo c >/proc/sysrq-trigger'


@for_each_kernel
class Everywhere(Test):
    def test_exec(self):
        folder = self.folder()
        for module in self.kernel.parent.rglob('*.ko'):
            (folder / module.name).symlink_to(module)
        kernel = folder / 'vmlinux.gz'
        kernel.write_bytes(gzip.compress(self.kernel.read_bytes(), 1))
        data = b'\r\0\r\n' + bytes(range(256)) * 100
        (folder / 'my data').write_bytes(data)

        result = self.launch(
            '--kernel', kernel, '--copy', folder / 'my data',
            '--param', 'debug_level=1', '--append', 'marker=a,b', '--exec', """
            set -e
            cat 'my data'
            exec >&2
            grep -o 'marker=.*' /proc/cmdline
            grep -o '1$' /sys/bus/ibmebus/drivers/ehca/debug_level
            ping -c 1 127.0.0.1 | grep -o '1 packets received'
            httpd -p 127.0.0.1:80
            wget -q -O - 'http://127.0.0.1/my%20data' | sha256sum
            awk 'BEGIN { print 3 / 2 }'
            sleep 600 &
            exit 7""", status=7)
        self.assertEqual(result.stdout, data)
        self.assertEqual(result.stderr.decode().splitlines(), [
            'marker=a,b', '1', '1 packets received',
            f'{hashlib.sha256(data).hexdigest()}  -', '1.5'])

    def test_shell_has_job_control(self):
        shell = Terminal(self, [EHCA_RUN, '--kernel', self.kernel])
        shell.type(b'', rb'port 2: ACTIVE.*# ')
        shell.type(b"sh -c 'echo $((6 * 7)); exec sleep 600'\r", b'42')
        shell.type(b'\x1a', b'Stopped.*# ')
        shell.type(b'kill %1; fg; echo status $?\r', b'status 143.*# ')
        shell.type(b"sh -c 'echo $((6 * 7)); exec sleep 600'\r", b'42')
        shell.type(b'\x03', b'# ')
        shell.finish(b'exit 3\r', 3)


@unittest.skipUnless(KERNELS, 'no kernel in EHCA_KERNELS')
class Anywhere(Test):
    """What does not depend on the kernel runs only on the newest."""

    @classmethod
    def setUpClass(cls):
        cls.kernel = max(KERNELS, key=lambda path: Kernel(path).version)

    def assert_ends(self, status, cause, *args):
        return self.assert_refused(status, cause, '-k', self.kernel, *args)

    def test_commands_on_standard_input(self):
        result = self.launch('-k', self.kernel, '--no-load', '--verbose',
                             input=b'cat /proc/modules\necho done\n')
        self.assertEqual(result.stdout, b'done\n')
        self.assertIn(b'Linux version', result.stderr)

    def test_numbers_of_the_guests_programs(self):
        with Guest(Config(kernel=self.kernel)) as guest:
            for text, count in ('0xb', 11), ('010', 10):
                self.assertIn(f': {count} answered',
                              guest.output(f'mad-ping umad0 umad1 {text}'))
            for command in ('mad-ping umad0 umad1 3x',
                            'mad-ping umad0 umad1 0',
                            'port-counters umad0 0xc000 1',
                            'tcp-stream receive -1'):
                result = guest.run(command)
                self.assertEqual(result.status, 2, command)
                self.assertIn('is not a number from', result.stderr)

    def test_panic(self):
        result = self.assert_ends(Status.PANIC, 'panicked', '-e', CRASH)
        self.assertIn(b'sysrq_handle_crash', result.stderr)

    def test_timeout(self):
        self.assert_ends(Status.TIMEOUT, 'did not end within 1 s',
                         '-e', 'sleep 600', '--timeout', '1')

    def test_hang(self):
        with Guest(Config(kernel=self.kernel, hang_timeout=20)) as guest:
            guest.config = Config(hang_timeout=3)
            self.assertEqual(guest.output('sleep 4; echo slow'), 'slow\n')
            with self.assertRaisesRegex(Error, 'no sign of life') as caught:
                guest.run('kill -STOP $PPID')
            self.assertEqual(caught.exception.status, Status.HANG)

    def test_reboot_and_poweroff(self):
        self.assert_ends(Status.REBOOTED, 'rebooted', '-e', 'reboot')
        self.assert_ends(Status.POWERED_OFF, 'shut down', '-e', 'poweroff')

    def test_initramfs_does_not_run(self):
        """No init is left to fall back on, as without BINFMT_ELF."""
        junk = self.folder() / 'junk'
        junk.write_text('junk')
        junk.chmod(0o755)
        with self.assertRaisesRegex(Error, '(?s)cannot run the initramfs.*'
                                    'init found') as caught:
            self.enterContext(Guest(Config(kernel=self.kernel,
                                           files={'/bin/busybox': junk})))
        self.assertEqual(caught.exception.status, Status.NO_USER_SPACE)

    def test_init_is_not_found(self):
        """With CONFIG_BLOCK the kernel panics; without, it runs /bin/sh."""
        self.assert_ends(Status.NO_USER_SPACE,
                         '(cannot run the initramfs|/init but a shell)',
                         '--append', 'rdinit=/none')

    def test_driver_does_not_load(self):
        self.assert_ends(Status.BAD_MODULES, 'ib_ehca', '-p', 'nr_ports=x')

    def test_driver_finds_no_adapter(self):
        self.assert_ends(Status.NO_ADAPTER, 'no adapter', '-a', 'max-eq=1')

    def test_reset_after_a_panic(self):
        with Guest(Config(kernel=self.kernel)) as guest:
            with self.assertRaises(Error):
                guest.run(CRASH)
            guest.reboot(hard=True)
            self.assertEqual(guest.output('ibports').count('ACTIVE'), 2)

    def test_shell_survives_a_reboot_and_quits(self):
        shell = Terminal(self, [EHCA_RUN, '--kernel', self.kernel])
        shell.type(b'', b'# ')
        shell.type(b'reboot\r', rb'Linux version.*port 2: ACTIVE.*# ')
        shell.finish(b'\x1d', 130)

    def test_dry_run_prints_a_command_that_works(self):
        line = self.launch('-k', self.kernel, '-n', '--save', self.folder())
        shell = Terminal(self, shlex.split(line.stdout.decode()))
        shell.type(b'', b'~ # ')
        shell.type(b'ibports\r', b'port 2: ACTIVE.*# ')
        shell.finish(b'exit\r', 0)
