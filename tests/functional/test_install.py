# SPDX-License-Identifier: GPL-2.0-or-later
"""The installed product, the package, and the examples that use them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ehca import paths
from kernels import cross_tool
from support import CHECKOUT, launch, named

CACHE = (paths.BUILD / 'debian-sources').resolve().parent
EXAMPLES = 'share/doc/qemu-ehca/examples'
RDMA = b'''
#include <infiniband/umad.h>
#include <rdma/rdma_cma.h>
int main(void) { return umad_init() || !rdma_get_devices(NULL); }
'''
ROOT_OF_TWO = b'''
#include <linux/types.h>
#include <math.h>
#include <stdio.h>
int main(int argc, char **argv) { printf("%.4f", pow(2, 0.5 * argc)); }
'''


def install(*args):
    return subprocess.run(
        [sys.executable, '-B', CHECKOUT / 'scripts/install.py', CACHE,
         *args], capture_output=True, text=True, check=False)


@pytest.fixture(scope='module')
def package():
    result = install()
    assert result.returncode == 0, result.stderr
    return result.stdout.partition('Made ')[2].rstrip('\n')


@pytest.fixture(scope='module')
def prefix(package):
    """The usr folder of the Debian package, unpacked."""
    with tempfile.TemporaryDirectory(prefix='ehca-') as root:
        subprocess.run(['dpkg-deb', '-x', package, root], check=True)
        yield Path(root, 'usr')


@pytest.fixture
def environment(prefix):
    return {'PATH': f'{prefix}/bin:/usr/bin:/bin',
            'PKG_CONFIG_PATH': f'{prefix}/lib/pkgconfig',
            'PYTHONDONTWRITEBYTECODE': '1'}


@pytest.fixture
def shell(new_folder, environment):
    def shell(command, status=0, **variables):
        return launch('-c', command, program='bash', status=status,
                      cwd=new_folder(),
                      env=environment | variables).stdout.decode()
    return shell


class TestPackage:
    def test_runs_the_built_in_guest(self, shell):
        assert 'PASSED' in shell('ehca-run')

    def test_runs_the_stock_kernel_without_a_cache(self, shell):
        assert shell('ehca-run --card ipath --load rdma_rxe --exec ibports',
                     EHCA_CACHE=f'{os.devnull}/none') == (
            'qib0 port 1: ACTIVE, LID 2\n')

    def test_fetches_more_packages_into_the_cache(self, shell, prefix):
        """The build's cache has this layer, so nothing is downloaded."""
        assert shell(
            'python3 -c "from ehca.linux import image; '
            "print(image.layer('static'))\"", EHCA_CACHE=str(CACHE),
            PYTHONPATH=f'{prefix}/lib/python3/dist-packages'
        ) == f'{CACHE}/amd64/static\n'

    def test_uses_nothing_outside_itself(self, shell, prefix):
        assert str(CHECKOUT) not in shell('ehca-run -n -N 2 --card 2=ipath')
        firmware = shell('ehca-qemu-system-ppc64 -L help; '
                         'ehca-qemu-system-x86_64 -L help').split()
        assert [path for path in firmware
                if not path.startswith(str(prefix))] == []
        for path in prefix.rglob('*'):
            assert path.resolve().is_relative_to(prefix), path
            assert path.stat().st_mode & 0o004, path

    def test_no_file_name_clashes_with_qemus(self, prefix):
        for path in prefix.rglob('*'):
            if not path.is_dir() and path != prefix / 'bin/guest-cc':
                assert 'ehca' in str(path.relative_to(prefix))

    def test_guest_cc_names_nothing_of_the_build(self, prefix):
        sysroot = prefix / 'lib/qemu-ehca/guest/linux/guest-cc.sysroot'
        files = [path for folder in (sysroot, sysroot.with_suffix('.rdma'))
                 for path in folder.rglob('*') if path.is_file()]
        assert len(files) > 500
        for path in [prefix / 'bin/guest-cc', *files]:
            assert not re.search(
                b'|'.join(re.escape(os.fsencode(text)) for text in
                          (CHECKOUT, CACHE, '/tmp/tmp.', 'ccache ')),
                path.read_bytes()), path

    def test_has_the_test_modules_sources(self, prefix):
        result = launch('-Bc', 'import ehca; print(ehca.paths.TEST_MODULE)',
                        program=sys.executable, env={
                            'PYTHONPATH': prefix / 'lib/qemu-ehca/python'})
        installed = Path(result.stdout.decode().strip())
        assert installed.is_relative_to(prefix)
        assert sorted(os.listdir(installed)) == sorted(
            os.listdir(paths.TEST_MODULE))

    def test_launcher_compiles_nothing(self, shell):
        """Unpacking has left the bytecode valid."""
        log = shell('ehca-run --version 2>&1', PYTHONVERBOSE='1')
        loaded = re.findall(r'code object from \S*/ehca/(\S*)', log)
        assert loaded and all('__pycache__' in each for each in loaded)

    def test_licences(self, prefix):
        for name, text in {'musl': 'Felker', 'linux': 'Torvalds',
                           'rdma-core': 'OpenIB', 'perftest': 'Mellanox',
                           'amd64/opensm': 'Voltaire'
                           }.items():
            assert text in Path(
                prefix, f'share/doc/qemu-ehca/copyright.{name}').read_text()

    @pytest.mark.parametrize('field, name', [
        ('Recommends', 'gcc-powerpc64-linux-gnu'),
        ('Recommends', 'gcc-powerpc64le-linux-gnu'),
        ('Recommends', 'binutils-powerpc64-linux-gnu'),
        ('Recommends', 'rpm2cpio'), ('Suggests', 'python3-pytest')])
    def test_relations(self, package, field, name):
        value = launch('-f', package, field, program='dpkg-deb').stdout
        assert name in re.split(r'[\s,|]+', value.decode())

    def test_version(self, shell):
        assert re.search(r' \d+\.\d+\n', shell('ehca-run --version'))

    def test_pytest_finds_the_plugin(self, shell, prefix):
        assert '--ehca-kernel' in shell(
            'python3 -m pytest --help',
            PYTHONPATH=f'{prefix}/lib/python3/dist-packages')

    def test_manual_page(self, shell, prefix):
        assert r'\-\-kernel' in shell(
            f'zcat {prefix}/share/man/man1/ehca-run.1.gz')

    @pytest.mark.parametrize('typed, completed', named({
        'option': ('--ker', '--kernel'),
        'command': ('sw', 'sweep'),
        'value': ('--ipoib c', 'connected'),
        'card': ('--card i', 'ipath'),
        'card-of-node': ('--card 2 = i', 'ipath'),
        'option-of-command': ('sweep --jun', '--junit'),
    }))
    def test_completion(self, shell, prefix, typed, completed):
        words = ['ehca-run', *typed.split()]
        assert shell(
            f'. {prefix}/share/bash-completion/completions/ehca-run; '
            f'COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}; '
            f'_ehca_run ehca-run {words[-1]} {words[-2]}; '
            'echo "${COMPREPLY[@]}"').strip() == completed

    @pytest.mark.parametrize('edit, status', named({
        'passes': ('', 0),
        'can-fail': ('s/count=1/count=1,nth=99/', 134),
    }))
    def test_qtest_example(self, shell, prefix, edit, status):
        output = shell(
            f"sed '{edit}' {prefix}/{EXAMPLES}/lost-packet.c >lost-packet.c "
            '&& cc -Wall -Werror lost-packet.c '
            '$(pkg-config --cflags --libs ehca-qtest) && ./a.out; exit',
            status)
        expected = 'Bail out' if status else 'ok 1 /ppc64/ehca/example/'
        assert expected in output


class TestPrefix:
    def test_any_name_and_a_move(self, folder, environment):
        for _ in range(2):
            assert install(folder / 'a').returncode == 0
        shutil.move(folder / 'a', folder / 'b')
        assert b'PASSED' in launch(
            program=folder / 'b/bin/ehca-run', env=environment).stdout
        # PATH has the cross compiler and two of coreutils, but no ccache.
        for tool in cross_tool('gcc'), 'realpath', 'dd':
            (folder / tool).symlink_to(f'/usr/bin/{tool}')
        launch('-xc', '-', '-lm', program=folder / 'b/bin/guest-cc',
               input=ROOT_OF_TWO, cwd=folder, env={'PATH': str(folder)})
        assert (folder / 'a.out').read_bytes().startswith(b'\x7fELF\2\2')
        launch('-xc', '-', '-libverbs', '-lrdmacm', '-libumad', input=RDMA,
               program=folder / 'b/bin/guest-cc', cwd=folder,
               env={'PATH': str(folder)})
        assert b'rdma_device:*Nehca*' in (folder / 'a.out').read_bytes()

    def test_unwritable_prefix(self):
        result = install(f'{os.devnull}/x')
        assert result.returncode == 1
        assert re.search('^error: .*Not a directory', result.stderr)


class TestExample:
    def test_python(self, kernel, shell, prefix):
        assert 'Ran 1 test' in shell(
            'PYTHONPATH=$(pkg-config --variable=pythondir ehca-qtest) '
            f'python3 {prefix}/{EXAMPLES}/failed_probe.py 2>&1',
            KERNEL=str(kernel))

    def test_guest_cc(self, newest_kernel, shell):
        assert '1.4142' in shell(
            'guest-cc -xc - -lm <<<"$SOURCE" && '
            'ehca-run --kernel "$KERNEL" --copy a.out --exec ./a.out',
            KERNEL=str(newest_kernel), SOURCE=ROOT_OF_TWO.decode())
