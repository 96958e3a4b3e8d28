# SPDX-License-Identifier: GPL-2.0-or-later
"""scripts/bootstrap: following a QEMU_SRC tree, and choosing a compiler."""

import importlib
import os
import shutil
import types

import pytest

from support import CHECKOUT, named

PATCH = '''diff --git a/patched.c b/patched.c
--- a/patched.c
+++ b/patched.c
@@ -1,2 +1,2 @@
-first
+ours
 second
diff --git a/added.c b/added.c
new file mode 100644
--- /dev/null
+++ b/added.c
@@ -0,0 +1 @@
+added
'''
BIG = ['gcc-powerpc64-linux-gnu', 'libc6-dev-ppc64-cross']
LITTLE = ['gcc-powerpc64le-linux-gnu', 'libc6-dev-ppc64el-cross']


@pytest.fixture
def bootstrap(monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT / 'scripts')
    return lambda name: importlib.import_module(f'bootstrap.{name}')


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class TestQemuTree:
    """A small tree stands in for QEMU; its configure notes each run."""

    @pytest.fixture(autouse=True)
    def prepared(self, bootstrap, monkeypatch, tmp_path):
        self.qemu = bootstrap('qemu')
        self.tree, self.runs = tmp_path / 'tree', tmp_path / 'runs'
        self.archive = types.SimpleNamespace(cache=tmp_path / 'cache')
        for name, text in {'VERSION': '10.0.2', 'a/b/deep.c': 'old',
                           'other.c': '', 'patched.c': 'first\nsecond\n',
                           'configure': f'#!/bin/sh\necho >>{self.runs}\n',
                           '../patches/1.patch': PATCH}.items():
            write(self.tree / name, text)
        (self.tree / 'configure').chmod(0o755)
        monkeypatch.setenv('QEMU_SRC', str(self.tree))
        monkeypatch.setattr(self.qemu, 'patches',
                            lambda: [tmp_path / 'patches/1.patch'])
        self.copy = self.qemu.prepare(self.archive) / 'src'
        for path in self.files():
            os.utime(path, (0, 0))

    def files(self):
        return [path for path in self.copy.rglob('*')
                if path.is_file() and not path.is_symlink()]

    def renewed(self):
        """Prepare again; return the files that Ninja would see as new."""
        self.qemu.prepare(self.archive)
        assert self.runs.read_text() == '\n'
        return {str(path.relative_to(self.copy)): path.read_text()
                for path in self.files() if path.stat().st_mtime}

    def test_edit_that_keeps_size_and_mtime(self):
        path = self.tree / 'a/b/deep.c'
        before = path.stat()
        while path.stat().st_ctime_ns == before.st_ctime_ns:
            path.write_text('new')
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert self.renewed() == {'a/b/deep.c': 'new'}

    def test_edit_of_a_patched_file(self):
        write(self.tree / 'patched.c', 'first\nsecond\nthird\n')
        assert self.renewed() == {'patched.c': 'ours\nsecond\nthird\n'}
        assert not (self.tree / 'added.c').exists()

    def test_what_is_no_edit(self):
        os.utime(self.tree / 'other.c', (5, 5))
        write(self.tree / 'build/x.o', '')
        write(self.tree / '.git/index', '')
        assert self.renewed() == {}

    def test_files_come_and_go(self):
        shutil.rmtree(self.tree / 'a')
        write(self.tree / 'a', 'was a folder')
        (self.tree / 'other.c').unlink()
        write(self.tree / 'new/file.c', 'new')
        assert self.renewed() == {'a': 'was a folder', 'new/file.c': 'new'}
        assert not (self.copy / 'other.c').exists()

    def test_folder_becomes_a_link_and_back(self, tmp_path):
        (self.tree / 'a').rename(tmp_path / 'outside')
        (self.tree / 'a').symlink_to(tmp_path / 'outside')
        self.renewed()
        assert (self.copy / 'a').readlink() == tmp_path / 'outside'
        (self.tree / 'a').unlink()
        write(self.tree / 'a/b/deep.c', 'inside')
        assert self.renewed() == {'a/b/deep.c': 'inside'}
        assert (tmp_path / 'outside/b/deep.c').read_text() == 'old'

    def test_conflict_leaves_the_copy(self):
        write(self.tree / 'patched.c', 'nothing\nalike\n')
        write(self.tree / 'other.c', 'edited')
        for _ in range(2):
            with pytest.raises(self.qemu.Failure, match='patch failed'):
                self.renewed()
        assert not any(path.stat().st_mtime for path in self.files())
        write(self.tree / 'patched.c', 'first\nsecond\n')
        assert self.renewed() == {'other.c': 'edited'}

    def test_other_series(self):
        write(self.tree / 'VERSION', '10.1.0')
        with pytest.raises(self.qemu.Failure, match='is QEMU 10.1.0'):
            self.renewed()

    def test_edit_of_configure_runs_it(self):
        with open(self.tree / 'configure', 'a') as script:
            script.write(f'echo edited >>{self.runs}\n')
        self.qemu.prepare(self.archive)
        assert self.runs.read_text() == '\n\nedited\n'


@pytest.mark.parametrize('installed, offered, expected', named({
    'amd64': ([], BIG + LITTLE, BIG),
    'arm64': ([], LITTLE, LITTLE),
    'arm64-again': (LITTLE, [], None),
    'headers-only': (LITTLE[:1], BIG + LITTLE, LITTLE[1:]),
    'as-meson-chooses': (BIG[:1] + LITTLE, BIG + LITTLE, BIG[1:]),
}))
def test_cross_compiler(bootstrap, monkeypatch, tmp_path, installed, offered,
                        expected):
    """Scripts stand in for dpkg and apt, which has no lists until updated."""
    for name, script in {
        'sudo': 'exec "$@"',
        'dpkg-query': f'printf "installed %s\\n" gcc {" ".join(installed)}',
        'apt-get': f'echo "$*" >>{tmp_path}/log',
        'apt-cache': f'test -e {tmp_path}/log && '
                     f'printf "%s:native Packages\\n" {" ".join(offered)} | '
                     'grep "^$2 "',
    }.items():
        write(tmp_path / name, f'#!/bin/sh\n{script}\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv('PATH', str(tmp_path), prepend=':')
    bootstrap('host').install(['gcc'])
    log = tmp_path / 'log'
    assert (log.read_text().partition('--no-install-recommends')[2].split()
            if log.exists() else None) == expected
