# SPDX-License-Identifier: GPL-2.0-or-later
"""--kernel, --modules and --debuginfo take packages, roots and build trees."""

import gzip
import io
import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

import fakes
import packages
from ehca import Error, Kernel, Status
from ehca.debug.debugger import GDB
from ehca.linux import package
from fakes import MODULAR, RELEASE, write_tree
from pseudo_terminal import Terminal
from support import (EHCA_RUN, FREE_TWICE, STANDIN, assert_refused, launch,
                     named, selected_modules)

pytestmark = pytest.mark.usefixtures('cache')

MODULES = f'lib/modules/{RELEASE}/kernel'
INSTALLED = {f'boot/vmlinuz-{RELEASE}': MODULAR,
             f'{MODULES}/hw/ib_ehca.ko': fakes.module('ib_core'),
             f'{MODULES}/ib_core.ko': fakes.module(),
             f'{MODULES}/other.ko': b'never read'}


def tar(path, *members):
    """Each member is a name, its data, and further fields of its header."""
    with tarfile.open(path, 'w:gz', compresslevel=1) as archive:
        for name, data, fields in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            for field, value in fields.items():
                setattr(info, field, value)
            archive.addfile(info, io.BytesIO(data))
    return path


def entries(cache):
    return [each for each in (cache / 'packages').iterdir() if each.is_dir()]


class TestKinds:
    @pytest.mark.parametrize('name', ['k.rpm', 'k.deb', 'k.tar', 'k.tar.gz',
                                      'k.tar.bz2', 'k.tar.xz'])
    def test_package(self, new_folder, cache, name):
        tree = write_tree(new_folder(), INSTALLED)
        (tree / 'boot/vmlinuz').symlink_to(f'/boot/vmlinuz-{RELEASE}')
        packed = packages.pack(tree, new_folder() / name)
        # The contents tell the kind, and not the name.
        packed = packed.rename(packed.with_name('-download (1)'))
        assert list(selected_modules(kernel=packed)) == ['ib_core', 'ib_ehca']
        assert Kernel(packed).path.is_relative_to(cache)
        assert len(entries(cache)) == 1

    @pytest.mark.parametrize('files, kernel', named({
        'installed_root': (INSTALLED, f'boot/vmlinuz-{RELEASE}'),
        'in_one_folder': ({f'top/{name}': data for name, data
                           in INSTALLED.items()},
                          f'top/boot/vmlinuz-{RELEASE}'),
        'merged_usr': ({name.replace('lib/', 'usr/lib/'): data for name, data
                        in INSTALLED.items()}, f'boot/vmlinuz-{RELEASE}'),
        'kernel_among_its_modules': (
            {name.replace(f'boot/vmlinuz-{RELEASE}',
                          f'lib/modules/{RELEASE}/vmlinuz'): data
             for name, data in INSTALLED.items()},
            f'lib/modules/{RELEASE}/vmlinuz'),
        'tar_pkg': ({**INSTALLED, f'boot/vmlinux-{RELEASE}': MODULAR + b'full',
                     f'boot/vmlinux-kbuild-{RELEASE}': MODULAR},
                    f'boot/vmlinux-{RELEASE}'),
        'build_tree': ({'vmlinux': MODULAR, 'vmlinux.o': b'',
                        'drivers/a/ib_ehca.ko': fakes.module('ib_core'),
                        'drivers/ib_core.ko': fakes.module()}, 'vmlinux'),
    }))
    def test_folder(self, folder, files, kernel):
        write_tree(folder, files)
        assert Kernel(folder).path == folder / kernel
        assert list(selected_modules(kernel=folder)) == ['ib_core', 'ib_ehca']

    def test_modules_in_a_second_package(self, new_folder):
        driver = f'{MODULES}/hw/ib_ehca.ko'
        core, more = (
            packages.pack(write_tree(new_folder(), files),
                          new_folder() / 'k.rpm')
            for files in ({name: data for name, data in INSTALLED.items()
                           if name != driver}, {driver: INSTALLED[driver]}))
        assert_refused(Status.NO_DRIVER, 'another folder or package',
                       '-k', core)
        assert list(selected_modules(kernel=core, module_folders=[core, more])
                    ) == ['ib_core', 'ib_ehca']

    @pytest.mark.parametrize('files, cause', named({
        'headers': ({'usr/include/a.h': b''}, 'holds no kernel'),
        'debuginfo': ({'usr/lib/debug/boot/vmlinux-1': MODULAR},
                      'give it to --debuginfo'),
        'sources': ({'linux/Kconfig': b''}, 'not built yet'),
        'two': ({'boot/vmlinuz-1': MODULAR, 'boot/vmlinuz-2': MODULAR},
                'several kernels; name one of .*vmlinuz-1, .*vmlinuz-2'),
    }))
    def test_no_single_kernel(self, new_folder, files, cause):
        tree = write_tree(new_folder(), files)
        for path in tree, packages.pack(tree, new_folder() / 'k.deb'):
            assert_refused(Status.NOT_A_KERNEL, cause, '-k', path)

    @pytest.mark.parametrize('data, kind', named({
        'failed_download': (b'<!DOCTYPE html>\n<html><title>404</title>\n',
                            'HTML document'),
        'initramfs': (gzip.compress(b'070701' + b'0' * 200), 'cpio archive'),
        'disk': (b'QFI\xfb\0\0\0\3' + bytes(200), 'QCOW'),
        'module': (fakes.module(), 'a module; --with-module'),
    }))
    def test_other_files_are_named(self, folder, data, kind):
        (folder / 'k.rpm').write_bytes(data)
        assert_refused(Status.NOT_A_KERNEL, kind, '-k', folder / 'k.rpm')

    @pytest.mark.parametrize('name', ['k.rpm', 'k.deb', 'k.tar', 'k.tar.xz'])
    def test_cut_download(self, new_folder, cache, name):
        tree = write_tree(new_folder(),
                          {**INSTALLED, 'big': os.urandom(300_000)})
        packed = packages.pack(tree, new_folder() / name)
        os.truncate(packed, 150_000)
        assert_refused(Status.NOT_A_KERNEL, 'damaged', '-k', packed)
        assert entries(cache) == []

    def test_missing_tool(self, folder, monkeypatch):
        (folder / 'k').write_bytes(b'\xed\xab\xee\xdb')
        monkeypatch.setenv('PATH', str(folder))
        with pytest.raises(Error, match='package rpm2cpio'):
            Kernel(folder / 'k')


class TestCache:
    def test_unpacks_once_and_again_after_a_change(self, folder, cache):
        packed = tar(folder / 'k', ('vmlinux', MODULAR, {}))
        Kernel(packed).path.with_name('mark').touch()
        assert Kernel(packed).path.with_name('mark').exists()
        tar(packed, ('vmlinux', fakes.kernel('4.4.0'), {}))
        assert Kernel(packed).release == '4.4.0'

    def test_keeps_those_used_last(self, folder, cache, monkeypatch):
        monkeypatch.setattr(package, 'KEPT', 2)
        one, two, three = (tar(folder / name, ('vmlinux', MODULAR, {}))
                           for name in 'abc')
        first, second = package.unpacked(one), package.unpacked(two)
        os.utime(first, (1, 1))
        os.utime(second, (2, 2))
        package.unpacked(one)
        assert {package.unpacked(three), first} == set(entries(cache))

    def test_paths_stay_inside(self, new_folder, cache):
        outside = new_folder()
        (outside / 'secret').write_text('mine')
        link = {'type': tarfile.SYMTYPE, 'linkname': str(outside)}
        packed = tar(
            new_folder() / 'k', ('vmlinux', MODULAR, {'mode': 0o4777}),
            (f'{outside}/absolute', b'x', {}), ('out', b'', link),
            ('out/through', b'x', {}), ('out/secret', b'x', {}),
            ('null', b'', {'type': tarfile.CHRTYPE}),
            ('hard', b'', {'type': tarfile.LNKTYPE,
                           'linkname': f'{outside}/secret'}))
        assert not Kernel(packed).path.stat().st_mode & 0o4111
        assert [each.read_text() for each in outside.iterdir()] == ['mine']
        assert (outside / 'secret').stat().st_nlink == 1
        assert all(each.is_dir() or each.is_file() and not each.is_symlink()
                   for each in cache.rglob('*'))

    @pytest.mark.parametrize('member, cause', named({
        'parent': (('a/../../x', b'', {}), 'unsafe path'),
        'link_to_parent': (('x', b'', {'type': tarfile.LNKTYPE,
                                       'linkname': '../lock'}), 'unsafe path'),
        'file_as_folder': (('vmlinux/x', b'', {}), 'as a file and as a'),
        'long_header': (('x', b'', {'pax_headers': {'a': 'b' * (3 << 20)}}),
                        'limit of 1 MiB'),
    }))
    def test_refused(self, folder, cache, member, cause):
        packed = tar(folder / 'k', ('vmlinux', MODULAR, {}), member)
        assert_refused(Status.NOT_A_KERNEL, cause, '-k', packed)
        assert os.listdir(cache / 'packages') == ['lock']

    def test_cache_that_cannot_be_written(self, folder, monkeypatch):
        monkeypatch.setenv('EHCA_CACHE', '/dev/null/cache')
        assert_refused(Status.OUTPUT, 'cannot write /dev/null/cache', '-k',
                       tar(folder / 'k', ('vmlinux', MODULAR, {})))


class TestDebugInformation:
    LINE = rb'standin_mistake\+0x\w+ at \S*standin\.c:\d+\n'

    @pytest.fixture
    def roots(self, new_folder):
        roots = new_folder(), new_folder()
        packages.split(STANDIN, [], *roots)
        return roots

    def test_from_a_package(self, roots, folder):
        kernel, debug = (packages.pack(root, folder / name) for root, name
                         in zip(roots, ('k.rpm', 'debug.rpm')))
        args = ['-k', kernel, '-e', 'mistake;']
        assert re.search(rb'standin_mistake\+0x\w+\n', launch(*args).stderr)
        args += ['--debuginfo', debug]
        assert re.search(self.LINE, launch(*args).stderr)

        launch(*args, '--journal', folder / 'journal')
        debug.unlink()
        assert re.search(self.LINE, launch('rerun', folder / 'journal').stderr)

    def test_from_an_installed_root(self, folder):
        packages.split(STANDIN, [], folder, folder)
        (folder / 'lib/modules' / Kernel(STANDIN).release).mkdir(parents=True)
        assert re.search(self.LINE,
                         launch('-k', folder, '-e', 'mistake;').stderr)

    def test_of_another_build(self, roots):
        other = Path(STANDIN).parents[1] / 'recordings/random-guest.elf'
        text = launch('-k', roots[0], '--debuginfo', other,
                      '-e', 'mistake;').stderr
        assert b'no debug information for this build' in text
        assert not re.search(rb'\.c:\d', text)


@pytest.mark.parametrize('suffix', ['rpm', 'deb'])
def test_real_kernel(kernel, new_folder, cleanup, suffix):
    roots, folder = (new_folder(), new_folder()), new_folder()
    modules = selected_modules(kernel=kernel)
    packages.split(kernel, modules.values(), *roots)
    args = ['-k', packages.pack(roots[0], folder / f'k.{suffix}')]
    lines = packages.has_debug_information(kernel)
    if lines:
        args += ['--debuginfo',
                 packages.pack(roots[1], folder / f'debug.{suffix}')]
    result = launch(*args, '-f', FREE_TWICE, '-e', 'ibports; rmmod ib_ehca')
    assert result.stdout.count(b'ACTIVE') == 2
    assert re.search(rb'ehca_destroy_eq\+0x\w+ \[ib_ehca\]'
                     + (rb' at \S*ehca_eq\.c:\d+\n' if lines else rb'\n'),
                     result.stderr)

    if lines and shutil.which(GDB):
        gdb = Terminal(cleanup, ['env', 'TERM=dumb', EHCA_RUN, *args, '--gdb',
                                 '-e', 'true'])
        gdb.type(b'', rb'\(gdb\) ')
        gdb.type(b'break ehca_probe\n', rb'pending.*\(gdb\) ')
        gdb.type(b'continue\n', rb'ehca_probe \(.*ehca_main\.c:\d+.*\(gdb\) ')
        gdb.finish(b'quit\n', 130)
