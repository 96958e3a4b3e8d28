# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's root, overlays, dynamic programs, disks and /out."""

import os
import shutil
import stat
import subprocess

import pytest

import fakes
from ehca import Config, Guest, Kernel, Status, paths
from ehca.launch import INITRAMFS_IMAGE, LinuxLaunch
from ehca.linux import cpio, programs
from fakes import write_tree
from kernels import contains
from support import STANDIN, assert_refused, launch, named, need_crash_key

PROGRAM = '''
#include <math.h>
#include <stdio.h>
int main(int argc, char **argv) { return printf("%g\\n", cbrt(8 * argc)) < 0; }
'''
DYNAMIC_CC = shutil.which('powerpc64-linux-gnu-gcc')
needs_glibc = pytest.mark.skipif(
    not (DYNAMIC_CC and programs.CROSS_LIBRARIES.is_dir()),
    reason='no big-endian glibc on this host')


def compile_to(path, compiler=DYNAMIC_CC, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([compiler, '-x', 'c', '-', '-o', path, '-lm', *flags],
                   input=PROGRAM, text=True, check=True)
    return path


def image(**fields):
    """The initramfs as an Archive; the entries' order must suit the kernel."""
    data = LinuxLaunch(Config(**{'kernel': STANDIN, **fields})).images(True)
    archive = cpio.Archive()
    for name, entry in cpio.parse(data[INITRAMFS_IMAGE]).items():
        parent = archive.entries.get(os.path.dirname(name))
        assert '/' not in name or stat.S_ISDIR(parent.mode), name
        archive.entries[name] = entry
    return archive


class TestImage:
    def test_overlays_replace_files_and_not_what_links_lead_to(self,
                                                               new_folder):
        archive = image(overlays=[
            write_tree(new_folder(), {'bin/ls': b'1', 'a/b': b'1', 'c': b'1'}),
            write_tree(new_folder(), {'a': b'2', 'init': b'2'})])
        assert [archive.find(name).read()
                for name in ('bin/ls', 'a', 'c')] == [b'1', b'2', b'1']
        assert 'a/b' not in archive.entries
        assert archive.find('bin/sh').read(4) == b'\x7fELF'
        assert archive.find('init').read(2) == b'#!'

    def test_root_with_a_merged_usr(self, new_folder):
        kernel = write_tree(new_folder(), {'vmlinux': fakes.MODULAR,
                                           'ib_ehca.ko': fakes.module()})
        stock = f'lib/modules/{fakes.RELEASE}/kernel/ib_ehca.ko'
        root = write_tree(new_folder(), {'usr/bin/ls': b'mine',
                                         f'usr/{stock}': fakes.module('x')})
        for name in 'bin', 'lib':
            (root / name).symlink_to(f'usr/{name}')
        os.mkfifo(root / 'fifo')
        archive = image(kernel=kernel, root=root,
                        with_modules=[kernel / 'ib_ehca.ko'])
        assert archive.entries['lib'].link == 'usr/lib'
        assert archive.find('bin/ls').read() == b'mine'
        assert archive.find('bin/cat') is None
        assert archive.resolve('bin/sh') == archive.resolve('ehca/bin/cat')
        assert archive.find(stock).read() == fakes.module()
        assert stat.S_ISFIFO(archive.find('fifo').mode)

    def test_loop_of_links(self, folder):
        (folder / 'etc').symlink_to('etc')
        assert_refused(Status.USAGE, 'Too many levels', '-k', STANDIN,
                       '--root', folder)

    @pytest.mark.parametrize('data, cause', named({
        'crlf': (b'#!/bin/sh\r\ntrue\r\n', 'its lines end in CRLF'),
        'byte_order_mark': (b'\xef\xbb\xbf#!/bin/sh\n', 'it starts with a'),
        'host_program': (fakes.elf('.text', b'', '<', 62), 'it is built for '
                         'x86-64'),
        'little_endian': (fakes.elf('.text', b'', '<'), 'it is built for '
                          'little-endian ppc64'),
        'interpreter': (fakes.elf('.interp', b'/lib/ld.so.9\0'),
                        'it needs /lib/ld.so.9'),
    }))
    def test_program_that_will_not_run(self, folder, data, cause):
        write_tree(folder, {'bin/sh': data})
        (folder / 'bin/sh').chmod(0o755)
        result = launch('-k', STANDIN, '--copy', folder / 'bin', '-e', 'true')
        assert f'/root/bin/sh will not run in the guest: {cause}' in (
            result.stderr.decode())
        assert_refused(Status.USAGE, f'/bin/sh will not run: {cause}',
                       '-k', STANDIN, '--root', folder)

    @needs_glibc
    def test_libraries_of_a_dynamic_program(self, folder):
        archive = image(files={'/p': compile_to(folder / 'p')})
        for name in 'lib64/ld64.so.1', 'lib/libm.so.6', 'lib/libc.so.6':
            assert archive.find(name).read(4) == b'\x7fELF'
        assert image().find('lib/libc.so.6') is None


class TestEachKernel:
    def test_root_overlay_and_out(self, kernel, new_folder):
        root, overlay, out = new_folder(), new_folder(), new_folder()
        compile_to(root / 'usr/bin/cube',
                   paths.BUILD / 'guest/linux/guest-cc')
        (root / 'bin').symlink_to('usr/bin')
        # The launcher's own scripts must not use the root's modprobe.
        write_tree(overlay, {'usr/bin/modprobe': b'#!/bin/sh\necho mine\n'})
        (overlay / 'usr/bin/modprobe').chmod(0o755)
        result = launch('-k', kernel, '--root', root, '--overlay', overlay,
                        '--out', out, '-e', '''
            cube; modprobe; ibports | grep -c ACTIVE
            mkdir "/out/a b"; echo 1 >"/out/a b/.c"; ln -s / /out/loop
            head -c 100000 /dev/urandom | tee random | md5sum >/out/sum
            ehca-out random''')
        assert result.stdout == b'2\nmine\n2\n'
        assert (out / 'a b/.c').read_text() == '1\n'
        assert launch('-c', 'md5sum <random', program='sh',
                      cwd=out).stdout == (out / 'sum').read_bytes()

    @needs_glibc
    def test_dynamic_program(self, kernel, folder):
        args = ['-k', kernel, '--copy', compile_to(folder / 'p'), '-e']
        if Kernel(kernel).version >= programs.CROSS_LIBRARIES_NEED:
            assert launch(*args, './p').stdout == b'2\n'
        else:
            assert b'needs Linux 3.2' in launch(*args, '! ./p').stderr

    def test_disks(self, kernel, folder):
        disks = [folder / 'one.img', folder / 'nbd:two']
        for disk in disks:
            disk.write_bytes(disk.name.encode().ljust(1 << 20))
        args = ['-k', kernel, *(f'--disk={disk}' for disk in disks), '-e',
                'head -c 7 /dev/sdb; echo written | dd of=/dev/sda 2>&-']
        if not contains(kernel, b'IBM POWER Virtual SCSI', 'ibmvscsi*'):
            assert_refused(Status.NO_DISK, 'CONFIG_SCSI_IBMVSCSI', *args)
            pytest.skip('the kernel has no virtual SCSI, and the launcher '
                        'says so')
        assert launch(*args).stdout == b'nbd:two'
        assert disks[0].read_bytes().startswith(b'written')


class TestNewestKernel:
    @pytest.mark.parametrize('status, args, end', named({
        'timeout': (Status.TIMEOUT, ['-t', '2'], 'sleep 600'),
        'deterministic': (0, ['--deterministic'], 'true'),
        'poweroff': (Status.POWERED_OFF, [], 'poweroff'),
        'panic': (Status.PANIC, [], 'ehca-out; echo c >/proc/sysrq-trigger'),
    }))
    def test_out_however_the_run_ends(self, newest_kernel, folder, status,
                                      args, end):
        if status == Status.PANIC:
            need_crash_key(newest_kernel)
        launch('-k', newest_kernel, '--out', folder, *args, '-e',
               f'echo 1 >/out/a; {end}', status=status)
        assert (folder / 'a').read_text() == '1\n'
        assert 'Linux version' in (folder / 'console.log').read_text()

    @pytest.mark.parametrize('key, status', [('c', Status.PANIC),
                                             ('b', Status.REBOOTED)])
    def test_crash_while_out_is_sent(self, newest_kernel, folder, key, status):
        if status == Status.PANIC:
            need_crash_key(newest_kernel)
        launch('-k', newest_kernel, '--out', folder, '-e', f"echo 'echo {key} "
               ">/proc/sysrq-trigger' >/sbin/ehca-out", status=status)

    def test_ehca_out_needs_out(self, newest_kernel):
        with Guest(Config(kernel=newest_kernel)) as guest:
            result = guest.run('ehca-out')
        assert (result.status, 'no --out' in result.stderr) == (1, True)
