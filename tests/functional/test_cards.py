# SPDX-License-Identifier: GPL-2.0-or-later
"""--card: which kernel and which options each node gets.  Nothing boots."""

import gzip
import lzma
import shlex
import subprocess

import pytest

import fakes
import packages
from ehca import Config, Error, Kernel, Status, paths
from ehca.fabric.subnet import Subnet
from ehca.launch import LinuxLaunch
from ehca.linux import console
from ehca.linux.modules import Selection
from fakes import X86, bzimage, module, write_tree, x86_kernel
from support import CHECKOUT, assert_refused, launch, named

IBA6120 = 'pci:v00001FC1d00000010sv*sd*bc*sc*i*'
IBA7220 = 'pci:v00001077d00007220sv*sd*bc*sc*i*'
EHCA = module(name='ib_ehca', parameters=['nr_ports'])
QIB = module(name='ib_qib', parameters=['ibmtu'], alias=IBA6120)
IPATH = module(name='ib_ipath', alias=IBA6120)
X86_MODULAR = x86_kernel(fakes.X86_FEATURES)
STOCK = paths.STOCK_KERNEL


def ppc64(folder, **modules):
    return write_tree(folder, {'vmlinux': fakes.MODULAR, **{
        f'{name}.ko': data for name, data in modules.items()}}) / 'vmlinux'


def dry_run(*args):
    """Each node's command, and the launcher's notes."""
    result = launch('--dry-run', *args)
    return ([shlex.split(line) for line in result.stdout.decode().splitlines()
             if ' -kernel ' in line], result.stderr.decode())


def values(command, option):
    return [value for name, value in zip(command, command[1:])
            if name == option]


def nodes(count, **fields):
    subnet = Subnet(Config(**fields), count, None, 'datagram')
    return [subnet.node(number, CHECKOUT) for number in subnet.nodes]


@pytest.mark.parametrize('args, cause', named({
    'card': ('--card qib', "no card 'qib'; choose ehca or ipath"),
    'empty': ('--card=', "no card ''"),
    'card-of-node': ('-N 2 --card 2=mlx', "no card 'mlx'"),
    'no-number': ('--card x=ipath', "no card 'x=ipath'"),
    'node-0': ('--card 0=ipath', 'numbered from 1'),
    'no-such-node': ('-N 2 --card 3=ipath', 'needs --nodes 3 or more'),
    'kernel-of-no-node': ('--card ipath -k 2=stock', 'needs --nodes 2'),
    'empty-kernel': ('--card ipath -k 1=', 'is empty'),
    'stock-for-ehca': ('-N 2 -k 2=stock', 'add --card 2=ipath'),
    'no-linux': ('--card ipath --card 1=ehca -e true', 'no node runs Linux'),
    'record': ('--card ipath --record r', 'does not go with the InfiniPath'),
    'leaks': ('--card ipath --leaks -e true', '--leaks is for the eHCA'),
    'sweep': ('sweep --card ipath', 'the InfiniPath has none'),
    'firmware': ('--card ipath --firmware slof -n', 'is for pSeries'),
    'parameter': ('--card ipath -p nr_ports=1 -n',
                  "ib_qib has no parameter 'nr_ports'; it has .*krcvqs"),
    'before-on-built-in': ('-N 2 --card 2=ipath --before 1 x -e x',
                           'that runs Linux'),
    'pkey-without-manager': ('--sm none --pkey 0x8001', 'for the built-in'),
}))
def test_bad_options(args, cause):
    assert_refused(Status.USAGE, cause, *args.split())


@pytest.mark.parametrize('fields', named({
    'card': {'card': None}, 'list': {'cards': ['ipath']},
    'text-as-number': {'cards': {'2': 'ipath'}}, 'zero': {'kernels': {0: 'k'}},
}))
def test_bad_config(fields):
    with pytest.raises(Error) as caught:
        Config(**fields)
    assert caught.value.status == Status.USAGE


def test_bad_card_for_make():
    result = launch('-C', CHECKOUT, 'demo', "CARD=it's $(x)", program='make',
                    status=2, env={'PATH': '/usr/bin:/bin'})
    assert b"no card 'it's $(x)'; CARD is ehca or ipath" in result.stderr


class TestWrongKernels:
    @pytest.mark.parametrize('data', named({
        'vmlinux': x86_kernel(), 'bzImage': bzimage(x86_kernel())}))
    def test_x86_without_the_card(self, folder, data):
        write_tree(folder, {'k': data})
        assert_refused(Status.WRONG_ARCHITECTURE, 'needs --card ipath',
                       '-k', folder / 'k')

    @pytest.mark.parametrize('data, status, cause', named({
        'arm64': (fakes.kernel(order='<', machine=183),
                  Status.WRONG_ARCHITECTURE, 'ARM64, not for ppc64 or x86-64'),
        '32-bit': (bzimage(fakes.kernel(order='<', machine=3)),
                   Status.WRONG_ARCHITECTURE, 'x86, not for ppc64 or x86-64'),
        'ppc64le': (fakes.kernel(order='<'), Status.LITTLE_ENDIAN,
                    'needs a big-endian kernel'),
        'no-driver': (X86_MODULAR, Status.NO_DRIVER,
                      'no ib_qib.ko or ib_ipath.ko'),
        'no-console': (x86_kernel(b'TRAILER!!!'), Status.NO_USER_SPACE,
                       'CONFIG_SERIAL_8250'),
        'no-entry': (x86_kernel(pvh=False), Status.NO_USER_SPACE,
                     'CONFIG_PVH.*give its bzImage'),
        'cut': (bzimage(x86_kernel())[:1100], Status.NOT_A_KERNEL,
                'truncated bzImage'),
        'damaged': (bzimage(x86_kernel(), lambda _: b'\x28\xb5\x2f\xfdxx'),
                    Status.NOT_A_KERNEL, 'damaged bzImage'),
        'huge': (bzimage(x86_kernel(), size=1 << 31), Status.NOT_A_KERNEL,
                 'limit of 512 MiB'),
    }))
    def test_with_the_card(self, folder, data, status, cause):
        write_tree(folder, {'k': data})
        assert_refused(status, cause, '--card', 'ipath', '-k', folder / 'k')

    def test_a_nodes_own_has_no_substitute(self, folder):
        assert_refused(Status.NO_DRIVER, 'InfiniPath driver is not built in',
                       '--card', 'ipath', '-k', f'1={ppc64(folder)}')

    def test_module_of_the_other_machine(self, folder):
        write_tree(folder, {'ib_qib.ko': QIB})
        assert_refused(Status.BAD_MODULES, 'not built for x86-64', '--card',
                       'ipath', '--with-module', folder / 'ib_qib.ko')

    def test_vof(self, folder):
        assert_refused(Status.USAGE, 'use --firmware slof', '--card', 'ipath',
                       '-k', ppc64(folder, ib_qib=QIB), '--firmware', 'vof')


class TestX86Kernels:
    @pytest.mark.parametrize('compress', named({
        'gzip': lambda data: gzip.compress(data)[:-4],
        'zstd': lambda data: subprocess.run(
            ['zstd'], input=data, capture_output=True, check=True).stdout,
    }))
    def test_bzimage(self, folder, compress):
        write_tree(folder, {'k': bzimage(x86_kernel(), compress)})
        assert Kernel(folder / 'k', 'ipath').unpacked == x86_kernel()

    @pytest.mark.parametrize('given', ['.', 'arch/x86/boot/bzImage'])
    def test_build_tree_without_pvh(self, folder, given):
        image = x86_kernel(fakes.X86_FEATURES, pvh=False)
        write_tree(folder, {
            'vmlinux': image, 'arch/x86/boot/bzImage': bzimage(image),
            'drivers/qib/ib_qib.ko': module(name='ib_qib', **X86)})
        (command,), _ = dry_run('--card', 'ipath', '-k', folder / given)
        assert values(command, '-kernel') == [
            str(folder / 'arch/x86/boot/bzImage')]

    def test_package(self, new_folder, cache):
        package = packages.pack(write_tree(new_folder(), {
            f'boot/vmlinuz-{fakes.RELEASE}': bzimage(X86_MODULAR),
            f'usr/lib/modules/{fakes.RELEASE}/kernel/ib_qib.ko':
                module(name='ib_qib', **X86)}), new_folder() / 'k.deb')
        selection = LinuxLaunch(Config(card='ipath', kernel=package)).selection
        assert list(selection.modules) == ['ib_qib']


def test_module_from_outside_the_tree(folder, monkeypatch):
    """The module lists no dependency; Debian's kernel merges export names."""
    stored, = STOCK.parent.glob('lib/modules/*/kernel/**/ib_qib.ko.xz')
    data = lzma.decompress(stored.read_bytes()).replace(
        b'intree=Y', b'xxxxxx=Y').replace(b'depends=', b'xxxxxxx=')
    # The search of all modules takes a minute.
    monkeypatch.setattr(Selection, '_exporters', None)
    chosen = LinuxLaunch(Config(
        card='ipath', kernel=STOCK, extra_modules=['dca', 'rdmavt'],
        with_modules=[write_tree(folder, {'m.ko': data}) / 'm.ko']
    )).selection.modules
    assert {'dca', 'ib_core', 'rdmavt'} <= set(chosen['ib_qib'].depends)


class TestChoice:
    def test_stock(self):
        (command,), _ = dry_run('--card', 'ipath', '--check', 'stop',
                                '--timing', 'link', '-f', 'link=down')
        assert command[0] == str(paths.QEMU_X86)
        assert values(command, '-kernel') == [str(STOCK)]
        assert values(command, '-device')[-2:] == [
            'pcie-root-port,id=bridge0,chassis=1',
            'ipath,id=ipath0,bus=bridge0,check=stop,timing=link,'
            'fault=link=down']

    def test_pseries(self, folder):
        kernel = ppc64(folder, ib_ipath=IPATH)
        (command,), _ = dry_run('--card', 'ipath', '-k', kernel)
        assert command[0] == str(paths.QEMU)
        assert 'x-vof=on' not in command
        assert 'spapr-pci-host-bridge.ddw=off' in values(command, '-global')
        assert values(command, '-device') == [
            'pci-bridge,id=bridge0,chassis_nr=1',
            'ipath,id=ipath0,bus=bridge0,addr=1']

    def test_note_of_a_kernel_without_the_driver(self, folder):
        kernel = ppc64(folder, ib_ehca=EHCA)
        commands, notes = dry_run('-N', '3', '--card', 'ipath', '--card',
                                  '1=ehca', '-k', kernel)
        assert [values(each, '-kernel')[0] for each in commands] == list(
            map(str, [kernel, STOCK, STOCK]))
        assert notes.count(f'{kernel} has no driver for the InfiniPath, so '
                           "this machine boots Debian's amd64 kernel") == 1

    def test_x86_kernel_beside_an_ehca(self, folder):
        kernel = write_tree(folder, {'k': x86_kernel()}) / 'k'
        commands, notes = dry_run('-N', '2', '--card', '2=ipath', '-k', kernel)
        assert [values(each, '-kernel')[0] for each in commands] == list(
            map(str, [paths.BUILTIN_GUEST, kernel]))
        assert 'the eHCA runs the built-in guest' in notes

    def test_stock_in_spite_of_a_driver(self, folder):
        kernel = ppc64(folder, ib_ehca=EHCA, ib_qib=QIB)
        chosen = nodes(3, kernel=kernel, cards={2: 'ipath', 3: 'ipath'},
                       kernels={3: 'stock'})
        assert [node.kernel for node in chosen] == [kernel, kernel, STOCK]
        assert [list(LinuxLaunch(node).selection.modules)
                for node in chosen[:2]] == [['ib_ehca'], ['ib_qib']]

    def test_stock_by_name(self):
        assert nodes(1, card='ipath', kernel='stock')[0].kernel == STOCK

    def test_file_that_is_named_like_a_node(self, folder):
        write_tree(folder, {'2=k': fakes.kernel()})
        assert b'/2=k' in launch('-n', '-k', '2=k', cwd=folder).stdout

    @pytest.mark.parametrize('qib, load, driver', named({
        'preferred': (QIB, [], 'ib_qib'),
        'named': (QIB, ['ib_ipath'], 'ib_ipath'),
        'for-other-chips': (module(name='ib_qib', alias=IBA7220), [],
                            'ib_ipath'),
    }))
    def test_one_of_two_drivers(self, folder, qib, load, driver):
        selection = LinuxLaunch(Config(
            card='ipath', kernel=ppc64(folder, ib_qib=qib, ib_ipath=IPATH),
            extra_modules=load)).selection
        assert (selection.driver, *selection.modules) == (driver, driver)

    def test_options_go_where_they_fit(self, new_folder):
        own = write_tree(new_folder(), {'own.ko': module(name='own')})
        dummy, = STOCK.parent.glob('lib/modules/*/kernel/drivers/net/dummy.*')
        one, two = nodes(
            2, kernel=ppc64(new_folder(), ib_ehca=EHCA), cards={2: 'ipath'},
            adapters=['ports=1', ''], cpu='power7', extra_modules=['loop'],
            with_modules=[own / 'own.ko', dummy],
            params=['nr_ports=1', 'ib_qib.ibmtu=4', 'printk.time=1'])
        assert (one.with_modules, two.with_modules) == ([own / 'own.ko'],
                                                        [dummy])
        assert (one.extra_modules, two.extra_modules) == ([], ['loop'])
        assert one.params == ['nr_ports=1', 'printk.time=1']
        assert two.params == ['ib_qib.ibmtu=4', 'printk.time=1']
        assert (one.cpu, two.cpu) == ('power7', None)
        assert 'connected_mtu=12272\n' in two.interface.settings()
        assert len(one.adapters) == 2 and 'ports=1' in one.adapters[0]
        assert len(two.adapters) == 1 and 'ports' not in two.adapters[0]

    def test_properties(self):
        listing = launch('-a', 'help', '--card', 'ipath').stdout
        assert listing.startswith(b'ipath options')


@pytest.mark.parametrize('heading, is_oops', named({
    'warning': ('WARNING: CPU: 0 PID: 7 at a.c:9 f+0x1/0x9 [m]', False),
    'null': ('BUG: kernel NULL pointer dereference, address: 0', True),
    'protection': ('general protection fault, maybe for address 0x1', True),
}))
@pytest.mark.parametrize('frame', named({
    'new': ' ? g+0x2/0x30 [m]', 'old': ' [<ffffffff81000002>] g+0x2/0x30'}))
def test_report_of_an_x86_kernel(heading, is_oops, frame):
    lines = [f'[    1.500000] {line}' for line in [
        heading, 'RIP: 0010:f+0x1/0x9 [m]', 'Call Trace:', ' <TASK>', frame,
        'RIP: 0033:0x7f0000000000', 'R10: 0000000000000000', ' </TASK>']]
    report, = console.reports('\n'.join([
        'traps: a[9] general protection fault ip:1 sp:2', *lines, 'other']))
    assert (report.title, report.is_oops) == (heading, is_oops)
    assert report.own_lines == lines
