# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core in the guest: its build, the provider, and users' programs."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from ehca import Config, Guest, paths
from ehca.launch import bare_metal_command
from ehca.linux import cpio
from ehca.qemu.properties import escape
from kernels import cross_tool
from support import CHECKOUT, launch

GUEST_CC = paths.BUILD / 'guest/linux/guest-cc'
PROVIDER_GUEST = paths.BUILD / 'tests/provider/provider-guest.elf'
PROGRAMS = [
    'ibv_asyncwatch', 'ibv_devices', 'ibv_devinfo', 'mckey', 'rping',
    'ucmatose', 'udaddy',
    *(f'ibv_{service}_pingpong' for service in ('rc', 'uc', 'ud', 'srq')),
    *(f'ib_{verb}_{measure}' for verb in ('send', 'write', 'read', 'atomic')
      for measure in ('bw', 'lat'))]

# abi_ver and cq_poll are also names inside the libraries.
USERS_PROGRAM = b'''
#include <stdio.h>
#include <infiniband/ehcadv.h>
#include <infiniband/umad.h>
#include <rdma/rdma_verbs.h>
#include <rdma/rsocket.h>

int abi_ver = 1, cq_poll = 2;

int main(int argc, char **argv)
{
    struct ibv_context *context = ibv_open_device(*ibv_get_device_list(NULL));
    umad_port_t port;

    if (argc > 1) {
        return !rdma_create_event_channel() || rsocket(AF_INET, 1, 0) < 0;
    }
    printf("%s, ABI %d, LID %d\\n", context->device->name, ehcadv_abi(context),
           umad_get_port(NULL, 0, &port) ? 0 : port.base_lid);
    return 0;
}
'''


def run_provider_guest(status=0, **config):
    program, *arguments = bare_metal_command(Config(**config), PROVIDER_GUEST)
    result = launch(*arguments, '-serial', 'stdio', program=program,
                    status=status)
    return result.stdout.decode(), result.stderr.decode()


class TestQueues:
    @pytest.mark.parametrize('full_flush', ['off', 'on'])
    def test_against_the_adapter(self, full_flush):
        output, log = run_provider_guest(
            adapters=[f'full-flush={full_flush}'],
            qemu_args=['-d', 'guest_errors'])
        assert output.count('ok: ') == 10 and 'PASSED' in output
        assert set(re.findall(r'ehca0: ([\w-]+):', log)) <= {
            'bad-key', 'bad-remote-key'}

    @pytest.mark.parametrize('fault', [
        'cqe=duplicate', 'cqe=alter,set=id,value=0xffff',
        'cqe=alter,set=id,value=0xffffff0000000000',
        'cqe=alter,set=token,value=0x77', 'cqe=alter,set=qp,value=0x77'])
    def test_invalid_completion(self, fault):
        output, _ = run_provider_guest(
            1, adapters=['fault=' + escape(f'{fault},queue=receive,count=1')])
        assert 'the provider reports an invalid completion' in output


def build_users_program(folder, *libraries):
    launch('-O2', '-Wall', '-Werror', '-xc', '-', *libraries, program=GUEST_CC,
           input=USERS_PROGRAM, cwd=folder)
    return folder / 'a.out'


class TestBuild:
    @pytest.mark.parametrize('libraries', [
        '-libverbs -lrdmacm -libumad', '-libumad -lrdmacm'])
    def test_program_gets_the_provider(self, folder, libraries):
        program = build_users_program(folder, *libraries.split())
        symbols = launch(program, program=cross_tool('nm')).stdout.split()
        assert {b'ehca_register_driver', b'rsocket'} <= set(symbols)

    def test_image_has_the_programs(self):
        image = cpio.parse(paths.INITRAMFS.read_bytes())
        tools = image['bin/rdma-tools'].read()
        assert tools.startswith(b'\x7fELF\2\2')
        for name in PROGRAMS:
            assert image[f'bin/{name}'].link == '/bin/rdma-tools'
            assert f'{name}\0'.encode() in tools

    def test_demo_builds_no_linux_guest(self):
        def plan(*arguments):
            return launch('-n', 'demo', *arguments, program='make',
                          cwd=CHECKOUT, env={'PATH': os.environ['PATH']}
                          ).stdout.decode()

        assert re.findall(r'setup \S+ (\S+)', plan()) == ['emulator']
        assert re.findall(r'ninja -C build (.*)', plan()) == ['demo']
        assert 'initramfs.cpio' in plan('KERNEL=vmlinux')
        commands = launch('-C', paths.BUILD, '-t', 'commands', 'demo',
                          program='ninja').stdout.decode()
        assert 'ehca-guest.elf' in commands
        assert not re.search('guest/linux|debian-sources', commands)


class TestFirstNeed:
    """A copy of the package is in a checkout that has only a Makefile."""

    @pytest.fixture
    def need_image(self, folder):
        shutil.copytree(Path(paths.__file__).parent, folder / 'python/ehca')
        (folder / 'meson.build').touch()
        (folder / 'build').mkdir()
        (folder / 'build/debian-sources').symlink_to('/my/cache/sources')

        def need_image(recipe, status=0, call='path()', **variables):
            (folder / 'Makefile').write_text(
                f'linux-guest amd64-guest qemu:\n\t@{recipe}\n')
            return launch(
                '-c', f'from ehca.linux import image; image.{call}',
                program=sys.executable, cwd='/', status=status,
                env={'PYTHONPATH': str(folder / 'python'),
                     'PATH': os.environ['PATH'], **variables})
        return need_image

    def test_builds_once(self, need_image):
        result = need_image('echo in $$EHCA_CACHE; mkdir -p build/guest/linux;'
                            'touch build/guest/linux/initramfs.cpio',
                            MAKEFLAGS='n')
        assert result.stdout == b'' and b'in /my/cache\n' in result.stderr
        assert need_image('false').stderr == b''

    @pytest.mark.parametrize('call, command', [
        ('path(image.Q35)', b'make amd64-guest'),
        ('kernel(image.paths.STOCK_KERNEL, "ipath")', b'make amd64-guest'),
        ('emulator(image.Q35)', b'make qemu T=qemu-system-x86_64')])
    def test_parts_for_the_infinipath(self, need_image, call, command):
        errors = need_image('echo make $@ $(T:%=T=%); false', 1, call).stderr
        assert re.search(b'(?m)^' + command + b'$', errors)

    def test_failure(self, need_image):
        assert b'linux-guest" has failed' in need_image('false', 1).stderr

    def test_another_build_folder(self, need_image):
        errors = need_image('echo made', 1, EHCA_BUILD='/none').stderr
        assert b'is missing; run make' in errors and b'made' not in errors


def test_users_program(kernel, folder):
    program = build_users_program(folder, '-lrdmacm', '-libumad')
    with Guest(Config(kernel=kernel, files={'root/a': program})) as guest:
        if guest.run('test -e /sys/class/infiniband_verbs').status:
            pytest.skip('this kernel has no ib_uverbs')
        lid = int(guest.output('cat /sys/class/infiniband/*/ports/1/lid'), 0)
        assert re.fullmatch(rf'ehca0, ABI [5-8], LID {lid}\n',
                            guest.output('./a'))
        assert 'one of these names' in guest.run('rdma-tools').stderr
