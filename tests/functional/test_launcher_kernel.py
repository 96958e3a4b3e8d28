# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run and the initramfs on real kernels."""

import gzip
import hashlib
import shlex

import pytest

from ehca import Config, Error, Guest, Status
from pseudo_terminal import Terminal
from support import (EHCA_RUN, assert_refused, launch, need_crash_key,
                     selected_modules)

CRASH = 'echo c >/proc/sysrq-trigger'


class TestEachKernel:
    def test_exec(self, kernel, folder):
        for module in selected_modules(kernel=kernel).values():
            (folder / module.path.name).symlink_to(module.path)
        packed = folder / 'vmlinux.gz'
        packed.write_bytes(gzip.compress(kernel.read_bytes(), 1))
        data = b'\r\0\r\n' + bytes(range(256)) * 100
        (folder / 'my data').write_bytes(data)

        result = launch(
            '--kernel', packed, '--copy', folder / 'my data',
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
        assert result.stdout == data
        assert result.stderr.decode().splitlines() == [
            'marker=a,b', '1', '1 packets received',
            f'{hashlib.sha256(data).hexdigest()}  -', '1.5']

    def test_modules_are_unloaded_and_loaded_again(self, kernel):
        listing = "grep -oE '^ib_(ehca|core|mad) ' /proc/modules | sort"
        result = launch('--kernel', kernel, '--exec', f'unload-modules && '
                        f'{listing} && echo - && load-modules && {listing}')
        assert result.stdout.split() == b'- ib_core ib_ehca ib_mad'.split()

    def test_shell_has_job_control(self, kernel, cleanup):
        shell = Terminal(cleanup, [EHCA_RUN, '--kernel', kernel])
        shell.type(b'', rb'port 2: ACTIVE.*# ')
        shell.type(b"sh -c 'echo $((6 * 7)); exec sleep 600'\r", b'42')
        shell.type(b'\x1a', b'Stopped.*# ')
        shell.type(b'kill %1; fg; echo status $?\r', b'status 143.*# ')
        shell.type(b"sh -c 'echo $((6 * 7)); exec sleep 600'\r", b'42')
        shell.type(b'\x03', b'# ')
        shell.finish(b'exit 3\r', 3)


def assert_ends(kernel, status, cause, *args):
    return assert_refused(status, cause, '-k', kernel, *args)


class TestNewestKernel:
    """Tests that do not depend on the kernel's version."""

    def test_commands_on_standard_input(self, newest_kernel):
        result = launch('-k', newest_kernel, '--no-load',
                        '--verbose', input=b'cat /proc/modules\necho done\n')
        assert result.stdout == b'done\n'
        assert b'Linux version' in result.stderr

    def test_guest_programs_parse_numbers(self, newest_kernel):
        with Guest(Config(kernel=newest_kernel)) as guest:
            for text, count in ('0xb', 11), ('010', 10):
                assert (f': {count} answered'
                        in guest.output(f'mad-ping umad0 umad1 {text}'))
            for command in ('mad-ping umad0 umad1 3x',
                            'mad-ping umad0 umad1 0',
                            'port-counters umad0 0xc000 1',
                            'tcp-stream receive -1'):
                result = guest.run(command)
                assert result.status == 2, command
                assert 'is not a number from' in result.stderr

    def test_panic(self, newest_kernel):
        need_crash_key(newest_kernel)
        result = assert_ends(newest_kernel, Status.PANIC, 'panicked',
                             '-e', CRASH)
        assert b'sysrq_handle_crash' in result.stderr

    def test_timeout(self, newest_kernel):
        assert_ends(newest_kernel, Status.TIMEOUT, 'did not end within 1 s',
                    '-e', 'sleep 600', '--timeout', '1')

    def test_hang(self, newest_kernel):
        with Guest(Config(kernel=newest_kernel, hang_timeout=20)) as guest:
            guest.config = Config(hang_timeout=3)
            assert guest.output('sleep 4; echo slow') == 'slow\n'
            with pytest.raises(Error, match='no sign of life') as caught:
                guest.run('kill -STOP $PPID')
            assert caught.value.status == Status.HANG

    def test_reboot_and_poweroff(self, newest_kernel):
        assert_ends(newest_kernel, Status.REBOOTED, 'rebooted', '-e', 'reboot')
        assert_ends(newest_kernel, Status.POWERED_OFF, 'shut down',
                    '-e', 'poweroff')

    def test_initramfs_does_not_run(self, newest_kernel, folder, cleanup):
        """The kernel can run no init at all, as without BINFMT_ELF."""
        junk = folder / 'junk'
        junk.write_text('junk')
        junk.chmod(0o755)
        with pytest.raises(Error, match='(?s)cannot run the initramfs.*'
                           'init found') as caught:
            cleanup.enter_context(Guest(Config(kernel=newest_kernel,
                                               files={'/bin/busybox': junk})))
        assert caught.value.status == Status.NO_USER_SPACE

    def test_init_is_not_found(self, newest_kernel):
        """With CONFIG_BLOCK the kernel panics; without, it runs /bin/sh."""
        assert_ends(newest_kernel, Status.NO_USER_SPACE,
                    '(cannot run the initramfs|/init but a shell)',
                    '--append', 'rdinit=/none')

    def test_driver_does_not_load(self, newest_kernel):
        assert_ends(newest_kernel, Status.BAD_MODULES, 'ib_ehca',
                    '-p', 'nr_ports=x')

    def test_driver_finds_no_adapter(self, newest_kernel):
        assert_ends(newest_kernel, Status.NO_ADAPTER, 'no adapter',
                    '-a', 'max-eq=1')

    def test_reset_after_a_panic(self, newest_kernel):
        need_crash_key(newest_kernel)
        with Guest(Config(kernel=newest_kernel)) as guest:
            with pytest.raises(Error):
                guest.run(CRASH)
            guest.reboot(hard=True)
            assert guest.output('ibports').count('ACTIVE') == 2

    def test_shell_survives_a_reboot_and_quits(self, newest_kernel, cleanup):
        shell = Terminal(cleanup, [EHCA_RUN, '--kernel', newest_kernel])
        shell.type(b'', b'# ')
        shell.type(b'reboot\r', rb'Linux version.*port 2: ACTIVE.*# ')
        shell.finish(b'\x1d', 130)

    def test_dry_run_prints_a_command_that_works(self, newest_kernel, folder,
                                                 cleanup):
        line = launch('-k', newest_kernel, '-n', '--save', folder)
        shell = Terminal(cleanup, shlex.split(line.stdout.decode()))
        shell.type(b'', b'~ # ')
        shell.type(b'ibports\r', b'port 2: ACTIVE.*# ')
        shell.finish(b'exit\r', 0)
