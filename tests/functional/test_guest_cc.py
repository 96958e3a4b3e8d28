# SPDX-License-Identifier: GPL-2.0-or-later
"""guest-cc: what it links, and its programs on real kernels."""

import contextlib
import functools
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from ehca import Config, Guest, paths
from kernels import cross_tool
from support import launch, named

GUEST_CC = paths.BUILD / 'guest/linux/guest-cc'
LIBRARIES = paths.BUILD / 'guest/linux/guest-cc.sysroot/lib'
SOURCES = Path(__file__).with_name('libc')
EMPTY = b'int main(void) { return 0; }'
LEVELS = ['-O0', '-O2', '-Os']
CASES = ['threads', 'cancel', 'setgid', 'timer', 'signals', 'setjmp',
         'overflow', 'aio', 'search', 'mq', 'ipc']


def output(program, *args, **options):
    return launch(*args, program=program, **options).stdout.decode()


def assert_runnable(program):
    """It is big-endian, and a kernel takes it for an ELFv1 program."""
    header = program.read_bytes()[:52]
    assert (header[:6], header[48:]) == (b'\x7fELF\2\2', bytes(4))


class TestLinking:
    def test_has_every_file_of_musl(self):
        sources = {path.stem + '.o' for path in
                   paths.BUILD.glob('debian-sources/musl/src/*/*.c')}
        members = output(cross_tool('ar'), 't', LIBRARIES / 'libc.a')
        assert len(sources) > 1000
        assert sources - {name.replace('.lo', '.o')
                          for name in members.split()} == set()

    def test_every_public_symbol(self, folder):
        names = sorted(set(re.findall(
            r'(?m) (?:GLOBAL|WEAK) +DEFAULT +(?:\[.*\] +)?(?:\d+|COM) (\w+)$',
            output(cross_tool('readelf'), '-sW', *LIBRARIES.glob('*.a')))))
        assert {'printf', 'cpow', 'aio_read', 'crypt', 'shmget', 'mq_open',
                'tsearch', '__divti3', '__atomic_load'} < set(names)
        source = ''.join(f'extern char {name}[];\n' for name in names) + (
            f"void *all[] = {{ {', '.join(names)} }};\n"
            'int main(int argc) { return !all[argc]; }')
        output(GUEST_CC, '-w', '-fno-builtin', '-xc', '-', '-lm', '-lpthread',
               '-lrt', '-lcrypt', '-ldl', '-lutil', '-latomic', '-pthread',
               input=source.encode(), cwd=folder)
        linked = output(cross_tool('nm'), '--defined-only', folder / 'a.out')
        assert set(names) <= set(linked.split())
        assert_runnable(folder / 'a.out')

    @pytest.mark.parametrize('options', named({
        'apart': '-o program', 'joined': '-oprogram',
        'long': '--output=program', 'optimized': '-flto -O2 -o program'}))
    def test_output_option(self, folder, options):
        output(GUEST_CC, *options.split(), '-xc', '-', input=EMPTY, cwd=folder)
        assert_runnable(folder / 'program')

    @pytest.mark.parametrize('options', [
        '-v', '-dumpmachine', '-fsyntax-only -xc -', '-E -xc -'])
    def test_leaves_a_out_alone(self, folder, options):
        (folder / 'a.out').write_bytes(b'x' * 64)
        output(GUEST_CC, *options.split(), input=EMPTY, cwd=folder)
        assert (folder / 'a.out').read_bytes() == b'x' * 64

    def test_without_a_cross_compiler(self, folder):
        (folder / 'realpath').symlink_to(shutil.which('realpath'))
        result = launch('x.c', program=GUEST_CC, status=127,
                        env={'PATH': os.fspath(folder)})
        assert b'install the package gcc-powerpc64-linux-gnu' in result.stderr


@functools.cache
def built(compiler, name, level):
    with tempfile.TemporaryDirectory() as folder:
        output(compiler, level, '-Wall', '-Werror', '-frounding-math',
               '-ffp-contract=off', SOURCES / f'{name}.c', '-lm', '-lcrypt',
               cwd=folder)
        return Path(folder, 'a.out').read_bytes()


def place(folder, compiler, name, level):
    program = Path(folder, name + level)
    program.write_bytes(built(compiler, name, level))
    program.chmod(0o755)
    return program


@contextlib.contextmanager
def boot_power5(kernel):
    """The oldest CPU that had an eHCA: it has no vector instructions."""
    with tempfile.TemporaryDirectory() as folder:
        for level in LEVELS:
            for name in 'arithmetic', 'system':
                place(folder, GUEST_CC, name, level)
        with Guest(Config(kernel=kernel, cpu='power5+', cpus=2,
                          load_modules=False, files={'/t': folder})) as guest:
            yield guest


class TestRunning:
    @pytest.fixture
    def guest(self, shared_boot):
        return shared_boot(boot_power5)

    @pytest.mark.parametrize('level', LEVELS)
    def test_computes_as_the_host_does(self, guest, tmp_path, level):
        expected = output(place(tmp_path, 'cc', 'arithmetic', '-O0'))
        assert (guest.output(f'/t/arithmetic{level}').splitlines()
                == expected.splitlines())

    @pytest.mark.parametrize('case', CASES)
    def test_system(self, guest, case):
        for level in LEVELS:
            result = guest.run(f'/t/system{level} {case}')
            if result.status == 77:
                pytest.skip(f'this kernel was built without {case}')
            assert (result.status, result.stderr) == (0, '')
            assert result.stdout == f'{case} passed\n'
