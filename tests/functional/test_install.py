# SPDX-License-Identifier: GPL-2.0-or-later
"""The installed product, the package, and the examples that use them."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ehca import paths
from support import Test, cases, for_each_kernel

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = (paths.BUILD / 'debian-sources').resolve().parent
ROOT = tempfile.TemporaryDirectory(prefix='ehca-')
PREFIX = Path(ROOT.name, 'usr')
EXAMPLES = PREFIX / 'share/doc/qemu-ehca/examples'
ENVIRONMENT = {'PATH': f'{PREFIX}/bin:/usr/bin:/bin',
               'PKG_CONFIG_PATH': f'{PREFIX}/lib/pkgconfig',
               'PYTHONDONTWRITEBYTECODE': '1'}


def install(*prefix):
    return subprocess.run(
        [sys.executable, '-B', CHECKOUT / 'scripts/install.py', CACHE,
         *prefix], capture_output=True, text=True, check=False)


def setUpModule():
    result = install()
    if result.returncode:
        raise RuntimeError(result.stderr)
    subprocess.run(['dpkg-deb', '-x', result.stdout.partition('Made ')[2]
                    .rstrip('\n'), ROOT.name], check=True)


def tearDownModule():
    ROOT.cleanup()


class Installed(Test):
    def shell(self, command, status=0, **variables):
        return self.launch('-c', command, program='bash', status=status,
                           cwd=self.folder(), env=ENVIRONMENT | variables
                           ).stdout.decode()


class Package(Installed):
    def test_runs_the_built_in_guest(self):
        self.assertIn('PASSED', self.shell('ehca-run'))

    def test_uses_nothing_outside_itself(self):
        self.assertNotIn(str(CHECKOUT), self.shell('ehca-run --dry-run'))
        firmware = self.shell('ehca-qemu-system-ppc64 -L help').split()
        self.assertEqual([path for path in firmware
                          if not path.startswith(str(PREFIX))], [])
        for path in PREFIX.rglob('*'):
            self.assertTrue(path.resolve().is_relative_to(PREFIX), path)
            self.assertTrue(path.stat().st_mode & 0o004, path)

    def test_has_no_name_of_qemus(self):
        for path in PREFIX.rglob('*'):
            if not path.is_dir():
                self.assertIn('ehca', str(path.relative_to(PREFIX)))

    def test_version(self):
        self.assertRegex(self.shell('ehca-run --version'), r' \d+\.\d+\n')

    def test_manual_page(self):
        self.assertIn(r'\-\-kernel', self.shell(
            f'zcat {PREFIX}/share/man/man1/ehca-run.1.gz'))

    @cases({'option': ['--ker', '--kernel'], 'command': ['sw', 'sweep'],
            'value': ['--ipoib c', 'connected'],
            'option-of-command': ['sweep --jun', '--junit']})
    def test_completion(self, typed, completed):
        words = ['ehca-run', *typed.split()]
        self.assertEqual(self.shell(
            f'. {PREFIX}/share/bash-completion/completions/ehca-run; '
            f'COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}; '
            f'_ehca_run ehca-run {words[-1]} {words[-2]}; '
            'echo "${COMPREPLY[@]}"').strip(), completed)

    @cases({'passes': ['', 0], 'can-fail': ['s/count=1/count=1,nth=99/', 134]})
    def test_qtest_example(self, edit, status):
        self.assertIn(
            'Bail out' if status else 'ok 1 /ppc64/ehca/example/', self.shell(
                f"sed '{edit}' {EXAMPLES}/lost-packet.c >lost-packet.c && "
                'cc -Wall -Werror lost-packet.c '
                '$(pkg-config --cflags --libs ehca-qtest) && ./a.out; exit',
                status))


class Prefix(Installed):
    def test_any_name_and_a_move(self):
        folder = self.folder()
        for _ in range(2):
            self.assertEqual(install(folder / 'a').returncode, 0)
        shutil.move(folder / 'a', folder / 'b')
        self.assertIn(b'PASSED', self.launch(
            program=folder / 'b/bin/ehca-run', env=ENVIRONMENT).stdout)

    def test_that_cannot_be_written(self):
        result = install(f'{os.devnull}/x')
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, '^error: .*Not a directory')


@for_each_kernel
class Example(Installed):
    kernel = None

    def test_python(self):
        self.assertIn('Ran 1 test', self.shell(
            'PYTHONPATH=$(pkg-config --variable=pythondir ehca-qtest) '
            f'python3 {EXAMPLES}/failed_probe.py 2>&1',
            KERNEL=str(self.kernel)))
