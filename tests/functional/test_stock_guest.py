# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher's features on Debian's kernel and an InfiniPath."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from ehca import (Cluster, Config, Error, Guest, Kernel, Status, migration,
                  paths)
from ehca.linux import elf
from fakes import write_tree
from pseudo_terminal import Terminal
from support import CHECKOUT, EHCA_RUN, eventually, launch, needs_gdb

IPATH = ('--card', 'ipath')
MODULES = paths.STOCK_KERNEL.parent / 'lib/modules'
DEBIAN = paths.BUILD / 'debian-amd64'
SYSFS = '/sys/class/infiniband/qib0'
# This program makes qib_diag_write() store to the Revision register.
WRITE_READ_ONLY_REGISTER = b'''
#include <fcntl.h>
#include <unistd.h>
int main(void)
{
    long fd = open("/dev/diag", O_RDWR), value;
    return pread(fd, &value, 8, 0) != 8 || pwrite(fd, &value, 8, 0) != 8;
}
'''
# mov %eax, 0; and jmp to itself
STORE_TO_NULL, LOOP = b'\x89\x04\x25\0\0\0\0', b'\xeb\xfe'
# A function starts with a call that the kernel's tracer rewrites.
PROLOGUE = 9


def stock_module(name):
    path, = MODULES.glob(f'*/kernel/**/{name}.ko.xz')
    return path


def changed_driver(folder, **functions):
    """ib_qib without its signature, and with other code in some functions."""
    stored = launch('-dc', stock_module('ib_qib'), program='xz').stdout
    image = elf.Elf(stored)
    data = bytearray(stored.removesuffix(b'~Module signature appended~\n'))
    for symbol in image.symbols():
        if code := functions.pop(symbol.name, None):
            start = symbol.value + PROLOGUE
            assert not any(start <= offset < start + len(code) for offset, _
                           in image.relocations(symbol.section))
            at = image.sections[symbol.section].offset + start
            data[at:at + len(code)] = code
    assert not functions
    return write_tree(folder, {'mine.ko': data}) / 'mine.ko'


class TestOneGuest:
    """One boot has many options, and must pass as strict."""

    @pytest.fixture(scope='class')
    def files(self, tmp_path_factory):
        folder = write_tree(tmp_path_factory.mktemp('stock'), {
            'note': b'copied', 'overlay/etc/motd': b'laid over',
            'content/old': b'on the disk'})
        launch('-q', '-t', 'ext4', '-d', folder / 'content', folder / 'disk',
               '8M', program='/sbin/mke2fs')
        return folder

    @pytest.fixture(scope='class')
    def guest(self, files):
        with Guest(Config(
                card='ipath', strict=True, cpus=2, adapters=['', ''],
                params=['ibmtu=4'], with_modules=[stock_module('dummy')],
                files={'/root/note': files / 'note'}, disks=[files / 'disk'],
                overlays=[files / 'overlay'], out=files / 'out')) as guest:
            yield guest

    def test_ports(self, guest):
        assert guest.warnings == guest.notes == []
        assert re.fullmatch(r'(qib[01] port 1: ACTIVE, LID [23]\n){2}',
                            guest.output('ibports'))

    def test_debians_programs(self, guest):
        assert 'InfiniPath_QLE7140' in guest.output('ibv_devinfo')
        assert guest.output('ibhosts').count('Ca\t') == 2
        assert guest.output('''
            for name in ib_write_bw opensm osmtest rdma rping saquery; do
                /lib64/ld-linux-x86-64.so.2 --list $(which $name) >&2 || exit
            done; echo loadable''') == 'loadable\n'

    def test_shared_programs(self, guest):
        guest.output('mad-ping umad0 umad1 3')
        assert re.search(r'PortRcvPkts [1-9]',
                         guest.output('port-counters umad0 1 1'))
        assert '1 passed' in guest.output('ehca-pingpong -n 2 rc-send')

    def test_parameter_is_the_drivers(self, guest):
        assert 'max_mtu:\t\t2048' in guest.output('ibv_devinfo -d qib0')

    def test_signed_and_compressed_module(self, guest):
        assert guest.output('ip link show dummy0')
        assert guest.output('cat /proc/sys/kernel/tainted') == '0\n'

    def test_cpus_and_files(self, guest):
        assert guest.output('nproc; cat note /etc/motd') == (
            '2\ncopiedlaid over')

    def test_out(self, guest, files):
        guest.output('cp note /out/back && ehca-out')
        eventually((files / 'out/back').exists, True)
        assert (files / 'out/back').read_text() == 'copied'

    def test_all_bytes_both_ways(self, guest):
        text = 'x' * 9000
        assert guest.output(f'printf {text}') == text
        received = bytearray()
        guest.stream('random-bytes 50000 1 | tee /tmp/r; md5sum /tmp/r >&2',
                     received.extend, (digest := bytearray()).extend, 120)
        assert launch(program='md5sum', input=received).stdout[:32] == (
            digest[:32])

    def test_symbols_are_the_kernels_own(self, guest):
        table = Kernel(paths.STOCK_KERNEL, 'ipath').symbols
        own = {name: int(address, 16) for address, _, name in map(
            str.split, guest.output('grep -wE "modules|panic|startup_64|'
                                    'kernel_init" /proc/kallsyms').splitlines()
        )}
        assert own.pop('modules') == table.module_list
        assert len(own) == 3
        assert own == {name: table.address(name) for name in own}

    def test_no_leaks_to_look_for(self, guest):
        with pytest.raises(Error, match='holds no resources'):
            guest.leaks()

    def test_migration(self, guest):
        migration.migrate(guest)
        guest.output('mad-ping umad0 umad1 3')

    def test_disk_over_a_reboot(self, guest):
        guest.output('mount /dev/sda /mnt && cp /mnt/old /mnt/new')
        guest.reboot()
        assert guest.output('mount /dev/sda /mnt && cat /mnt/new') == (
            'on the disk')
        assert guest.output('ibports').count('ACTIVE') == 2


def test_two_nodes(folder):
    result = launch(
        *IPATH, '--nodes', '2', '--ipoib', 'connected', '--strict',
        '--timing', 'link', '--fault', 'packet=duplicate,nth=3',
        '--capture', folder / 'a.pcap', '--timeline', folder / 'a.json',
        '--beside', '2', 'tcp-stream receive 5001',
        '--exec', 'tcp-stream send 10.77.0.2 5001 1000000')
    sums = dict(re.findall(rb'(node\d): 1000000 bytes, checksum (\w+)',
                           result.stdout))
    # A big-endian guest prints the same checksum.
    assert sums == dict.fromkeys([b'node1', b'node2'], b'8b4a2a8281f6cb5b')
    assert re.search(rb"node1: ehca-run: ipath0: fault '.*' fired",
                     result.stderr)
    assert (folder / 'a.pcap').stat().st_size > 1000000
    rows = [event['args']['name'] for event in json.loads(
        (folder / 'a.json').read_text()) if event['name'] == 'thread_name']
    assert rows.count('console') == rows.count('ipath0 packets') == 2


def test_opensm_in_the_guest_beside_the_built_in_guest():
    config = Config(cards={2: 'ipath'}, sm='none', strict=True)
    with Cluster(config, 2) as cluster:
        guest, = cluster.guests
        assert guest.warnings == []
        assert 'INIT, LID' in guest.output('ibports')
        guest.output('opensm -B && until ibports | grep ACTIVE; do sleep 0.2;'
                     ' done', timeout=120)
        cluster.nodes[0].expect('port 1 is active', timeout=120)


def test_hosts_opensm_and_the_gateway():
    result = launch(*IPATH, '--sm', 'opensm', '--gateway', '--strict',
                    '--exec', 'ping -c 1 -w 60 10.77.0.254')
    assert b' 1 packets received' in result.stdout


def test_own_kernel_and_root(folder):
    """The root's C library is of no use to the launcher's programs."""
    write_tree(folder, {'lib64/ld-linux-x86-64.so.2': b'too old',
                        'etc/issue': b'own root\n'})
    (folder / 'bin').mkdir()
    shutil.copy(paths.STATIC_BUSYBOX, folder / 'bin/sh')
    bzimage, = DEBIAN.glob('kernel/boot/vmlinuz-*')
    result = launch(*IPATH, '--kernel', bzimage, '--root', folder,
                    '--exec', 'cat /etc/issue; ibports; exit 7', status=7)
    assert result.stdout == b'own root\nqib0 port 1: ACTIVE, LID 2\n'


def test_changed_driver_that_fails(folder):
    driver = changed_driver(folder, hca_type_show=STORE_TO_NULL,
                            boardversion_show=LOOP)
    launch(DEBIAN / 'root', '-xc', '-', '-o', folder / 'write',
           program=CHECKOUT / 'guest/amd64/cc', input=WRITE_READ_ONLY_REGISTER)
    with Guest(Config(card='ipath', with_modules=[driver],
                      files={'/bin/write': folder / 'write'})) as guest:
        assert guest.notes == [f"{driver} replaces {stock_module('ib_qib')}"]
        guest.output("mknod /dev/diag c $(tr : ' ' "
                     '</sys/class/ipath/ipath_diag0/dev) && write')
        rule, = guest.findings()
        assert re.match(r'(?s)bad-register: .*\nat\n  qib_\w+\+\w+ '
                        r'\[ib_qib\].*  vfs_write\+', rule.text)
        assert 'ehca-run: warning: ipath0: bad-register' in guest.qemu_log

        with pytest.raises(Error) as oops:
            guest.run(f'cat {SYSFS}/hca_type')
        assert oops.value.status == Status.PANIC
        assert re.search(r'(?s)trouble was: BUG: kernel NULL pointer.*RIP: '
                         r'0010:hca_type_show\+0x9/.*\[ib_qib\].*'
                         r'dev_attr_show', str(oops.value))

        guest.reboot(hard=True)
        # A keypress starts the loop, which would block the agent's reply.
        guest.output('exec 3</dev/console; '
                     f'(read <&3; cat {SYSFS}/boardversion) >&- 2>&- &')
        guest.type('\n')
        # Now and then the CPU is found in its timer's interrupt.
        eventually(lambda: re.search(
            r'CPU 0 is running:\n  boardversion_show\+0x9 \[ib_qib\]\n'
            r'(?s:.*)  seq_read_iter\+(?s:.*)the last operations of ipath0:',
            timeout_message(guest)) is not None, True)


def timeout_message(guest):
    with pytest.raises(Error) as caught:
        guest.expect('never printed', timeout=0.1)
    return str(caught.value)


def test_shell(cleanup):
    terminal = Terminal(cleanup, [EHCA_RUN, *IPATH])
    terminal.type(b'', rb'qib0 port 1: ACTIVE.*# ')
    terminal.type(b'echo $((6 * 7)); sleep 600\n', b'42')
    terminal.type(b'\x03', b'# ')
    terminal.type(b'reboot\n', rb'qib0 port 1: ACTIVE.*# ')
    terminal.finish(b'exit 5\n', 5)


@needs_gdb
def test_gdb(cleanup):
    run = cleanup.enter_context(subprocess.Popen(
        [EHCA_RUN, *IPATH, '--gdb', '-e', 'echo c >/proc/sysrq-trigger'],
        stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True))
    cleanup.callback(run.terminate)
    assert 'waits for gdb' in run.stderr.readline()
    gdb, *args = shlex.split(run.stderr.readline())
    commands = ['break qib_init_one', 'continue', 'continue', 'detach']
    result = launch(*args, '-batch', *(f'-ex={each}' for each in commands),
                    program=gdb)
    assert re.search(rb'(?s)Breakpoint \d+, \w+ in qib_init_one .*'
                     rb'Breakpoint \d+, \w+ in panic ', result.stdout)
    assert 'panicked: sysrq triggered crash' in run.stderr.read()
    assert run.wait() == Status.PANIC


def test_deterministic():
    first, second = (launch(
        *IPATH, '--deterministic', '-v', '--exec',
        'mad-ping umad0 umad0 2; cat /proc/uptime; head -c 9 /dev/urandom')
        for _ in range(2))
    assert first.stdout and (first.stdout, first.stderr) == (second.stdout,
                                                             second.stderr)


def test_journal(folder):
    run = launch(*IPATH, '--journal', folder, '-e', 'ibports; exit 3',
                 status=3)
    assert b'ACTIVE' in run.stdout
    assert launch('rerun', folder, status=3).stdout == run.stdout
