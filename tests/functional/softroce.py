# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest with Debian's ppc64el kernel, Soft-RoCE, rdma-core and perftest.

    with SoftRoce(address='10.78.0.200', socket=path) as peer:
        print(peer.output('rdma link'))

`make check` unpacks the packages.  Commands run as in any Guest.
"""

import functools
import lzma
import re
import subprocess
import tempfile
from pathlib import Path

from ehca import Config, Guest, paths
from ehca.launch import BareMetalLaunch
from ehca.linux.cpio import Archive
from ehca.qemu.properties import escape
from kernels import cross_tool

ROOT = paths.BUILD / 'soft-roce'
SOURCE = Path(__file__).resolve().parents[2]
AGENT = SOURCE / 'guest/linux/programs/ehca-agent.c'

LIBC = 'usr/powerpc64le-linux-gnu'
LIBRARIES = 'usr/lib/powerpc64le-linux-gnu'
HEADERS = [f'{LIBC}/include', 'usr/include', 'usr/lib/linux/uapi/powerpc']
OWN_HEADERS = ['guest/common', 'guest/linux/verbs']
TOOLS = ['busybox', 'rdma', 'ib_send_lat', 'ib_send_bw', 'ib_write_lat',
         'ib_write_bw', 'ib_read_lat', 'ib_read_bw']
# The guest has no modprobe, which the kernel would ask for crc32_generic.
MODULES = ['crc32_generic', 'ibmveth', 'rdma_rxe', 'rdma_ucm']

INIT = '''#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
exec ehca-agent </dev/hvc1 >/dev/hvc1
'''


def kernel():
    for image in sorted(ROOT.glob('boot/vmlinux-*')):
        return image
    raise FileNotFoundError(f'{ROOT} has no kernel; run make check')


@functools.cache
def compiled(*sources):
    """Build a ppc64el program with the guests' cross compiler.

    Only the unpacked ppc64el headers and libraries are used.
    """
    libc = ROOT / LIBC / 'lib'
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, 'program')
        subprocess.run([
            cross_tool('gcc'), '-mlittle-endian', '-mabi=elfv2',
            '-mcpu=power8', '-O1', '-Wall', '-Wno-unused-result', '-Werror',
            '-no-pie', '-nostdlib', f'--sysroot={ROOT.resolve()}',
            *(f'-isystem{ROOT / folder}' for folder in HEADERS),
            *(f'-I{SOURCE / folder}' for folder in OWN_HEADERS),
            '-o', program, libc / 'crt1.o', libc / 'crti.o', *sources,
            '-Wl,--as-needed,--allow-shlib-undefined',
            ROOT / LIBRARIES / 'libibverbs.so',
            ROOT / LIBRARIES / 'libibumad.so', libc / 'libc.so.6',
            libc / 'libc_nonshared.a', libc / 'crtn.o'], check=True)
        return program.read_bytes()


def add_program(archive, name, data, added):
    """Add a program to the archive, with the libraries that it needs."""
    archive.add_file(name, data, 0o755)
    for needed in set(re.findall(rb'(?<=\0)lib[\w-]+\.so\.\d+(?=\0)', data)):
        for folder in f'{LIBC}/lib', LIBRARIES, LIBRARIES.removeprefix('usr/'):
            path = ROOT / folder / needed.decode()
            if needed not in added and path.exists():
                added.add(needed)
                add_program(archive, f'{LIBRARIES}/{path.name}',
                            path.read_bytes(), added)


def modules():
    """Each module's image, after those that it depends on."""
    tree = ROOT / 'usr/lib/modules' / kernel().name.removeprefix('vmlinux-')
    found = {path.name.split('.')[0].replace('-', '_'): path
             for path in tree.rglob('*.ko.xz')}
    images = {}

    def add(name):
        if name not in images:
            image = lzma.decompress(found[name].read_bytes())
            depends = re.search(rb'\0depends=([^\0]*)', image)[1].decode()
            for other in filter(None, depends.replace('-', '_').split(',')):
                add(other)
            images[name] = image

    for name in MODULES:
        add(name)
    return images.values()


@functools.cache
def initramfs(sources):
    archive, added = Archive(), set()
    for folder in 'proc', 'sys', 'tmp':
        archive.add_folder(folder)
    archive.add_device('dev/console', 5, 1)
    archive.add_file('init', INIT.encode(), 0o755)
    archive.add_copy('lib64/ld64.so.2', ROOT / LIBC / 'lib/ld64.so.2')
    archive.add_file('etc/libibverbs.d/rxe.driver', b'driver rxe\n')
    for path in (ROOT / LIBRARIES).glob('libibverbs/librxe-*.so'):
        add_program(archive, str(path.relative_to(ROOT)), path.read_bytes(),
                    added)
    for name in TOOLS:
        add_program(archive, f'bin/{name}',
                    (ROOT / 'usr/bin' / name).read_bytes(), added)
    for files in (AGENT,), *sources:
        add_program(archive, f'bin/{files[0].stem}', compiled(*files), added)
    for index, image in enumerate(modules()):
        archive.add_file(f'modules/{index:02}.ko', image)
    return archive.finish()


class DebianLaunch(BareMetalLaunch):
    """ehca-run refuses a little-endian kernel, so start it as a program."""

    def __init__(self, config, sources):
        super().__init__(config, kernel())
        self._sources = sources

    def images(self, with_agent):
        return {'initramfs': initramfs(self._sources)}

    def command(self, images):
        return [*super().command(images), '-initrd', images['initramfs']]


class SoftRoce(Guest):
    """A guest with rxe0 on eth0.  The IPv4 GID of rxe0 has index 1.

    The netdev, 'net', connects to the unix socket, or with `listen` serves
    it.  With no socket the netdev is not connected, which is enough for two
    programs in one guest.  Each tuple of C files in `sources` becomes a
    command, named after the first.
    """

    def __init__(self, *, cpus=1, address='10.78.0.200', mtu=4200,
                 socket=None, listen=False, qemu_args=(), sources=(),
                 **options):
        netdev = 'hubport,id=net,hubid=0'
        if socket:
            role = 'server=on' if listen else 'reconnect-ms=100'
            netdev = (f'stream,id=net,{role},addr.type=unix,'
                      f'addr.path={escape(socket)}')
        mac = ':'.join(f'{int(part):02x}' for part in address.split('.'))
        self._sources = tuple(sources)
        super().__init__(Config(
            adapters=[], cpus=cpus, cpu='power9', load_modules=False,
            hang_timeout=300,
            append=['console=hvc0', 'quiet', 'mitigations=off',
                    'cryptomgr.notests', 'audit=0'],
            qemu_args=['-netdev', netdev, '-device',
                       f'spapr-vlan,netdev=net,mac=52:54:{mac}', *qemu_args]),
            **options)
        self.address, self.mtu = address, mtu

    def _make_launch(self):
        return DebianLaunch(self.config, self._sources)

    def _started(self):
        super()._started()
        self.output(f'''set -e
            for module in /modules/*; do insmod $module; done
            ip link set lo up
            ip link set eth0 mtu {self.mtu}
            ip address add {self.address}/24 dev eth0
            ip link set eth0 up
            rdma link add rxe0 type rxe netdev eth0''', timeout=300)
