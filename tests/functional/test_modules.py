# SPDX-License-Identifier: GPL-2.0-or-later
"""Which modules the launcher loads, in what order, with what parameters."""

import lzma

import pytest

import fakes
from ehca import Config, Status
from ehca.launch import LinuxLaunch
from ehca.linux import modules
from fakes import MODULAR, RELEASE, write_tree
from support import assert_refused, launch, named, selected_modules

INSTALLED = f'lib/modules/{RELEASE}'
STOCK = fakes.module(name='ib_ehca', parameters=['scaling_code', 'nr_ports'])
MINE = fakes.module(name='ib_ehca', parameters=['mine'])


@pytest.fixture
def install(new_folder):
    def install(files, kernel=MODULAR):
        return write_tree(new_folder(), {'vmlinux': kernel, **files})
    return install


@pytest.fixture
def select(install):
    def select(files, extra=()):
        return selected_modules(kernel=install(files), extra_modules=extra)
    return select


class TestChoice:
    def test_flat_folder_loads_all_in_order(self, select):
        chosen = select({'a-test.ko': fakes.module(
            'ib_ehca'), 'ib_ehca.ko.xz': lzma.compress(fakes.module('z-core')),
                         'z_core.ko': fakes.module()})
        assert (modules.dependency_file(chosen)
                == 'z_core.ko:\nib_ehca.ko: z_core.ko\n'
                'a_test.ko: ib_ehca.ko z_core.ko\n')

    @pytest.mark.parametrize('top', named({
        'build': 'drivers',
        'installed': f'{INSTALLED}/kernel',
    }))
    @pytest.mark.parametrize('asked', ['asked', 'asked.ko'])
    def test_tree_gives_only_what_is_needed(self, select, top, asked):
        chosen = select({f'{top}/hw/ib_ehca.ko': fakes.module('ib_core'),
                         f'{top}/core/ib_core.ko': fakes.module(),
                         f'{top}/net/asked.ko': fakes.module('ib_ehca'),
                         f'{top}/net/other.ko': b'never read'}, [asked])
        assert list(chosen) == ['ib_core', 'ib_ehca', 'asked']

    def test_prefers_the_module_of_this_release(self, select):
        chosen = select({'a/ib_ehca.ko': fakes.module(vermagic='2.6.9'),
                         'b/ib_ehca.ko': fakes.module()})
        assert chosen['ib_ehca'].path.parent.name == 'b'

    def test_symbol_versions_allow_another_release(self, select):
        module = fakes.module(vermagic='3.6.1 SMP modversions')
        assert 'ib_ehca' in select({'ib_ehca.ko': module})

    @pytest.mark.parametrize('module, cause', named({
        'release': (fakes.module(vermagic='2.6.24 SMP'),
                    f'for Linux 2.6.24, but the kernel is {RELEASE}'),
        'little_endian': (fakes.module(order='<'), 'not built for big-endian'),
        'junk': (b'junk', 'not an ELF file'),
        'dependency': (fakes.module('ib_core'), 'ib_ehca.ko needs ib_core.ko'),
        'cycle': (fakes.module('ib_ehca'), 'depend on each other'),
    }))
    def test_refuses(self, install, module, cause):
        assert_refused(Status.BAD_MODULES, cause,
                       '-k', install({'ib_ehca.ko': module}))

    def test_load_takes_no_path(self, install):
        assert_refused(Status.USAGE, '--with-module takes a file', '-k',
                       install({'ib_ehca.ko': STOCK}),
                       '--load', 'a/ib_ehca.ko')


class TestReplacing:
    @pytest.mark.parametrize('winner, loser', [
        ('updates/deep/er', 'kernel'), ('updates', 'extra'),
        ('extra/a/b', 'kernel'), ('kernel/a/b', 'weak-updates')])
    def test_order_of_depmod(self, install, winner, loser):
        kernel = install({f'{INSTALLED}/{winner}/ib_ehca.ko': MINE,
                          f'{INSTALLED}/{loser}/ib_ehca.ko': STOCK})
        assert selected_modules(kernel=kernel)['ib_ehca'].data == MINE
        assert launch('-n', '-k', kernel).stderr.decode().count(
            f'{winner}/ib_ehca.ko replaces {kernel}/{INSTALLED}/{loser}/') == 1

    @pytest.mark.parametrize('stock', ['ib_ehca.ko', 'hw/ib_ehca.ko',
                                       f'{INSTALLED}/kernel/ib_ehca.ko'])
    @pytest.mark.parametrize('step', [1, -1])
    def test_own_folder_wins_in_either_order(self, install, folder, stock,
                                             step):
        kernel = install({stock: STOCK})
        write_tree(folder, {'a/b/ib_ehca.ko': MINE})
        chosen = selected_modules(kernel=kernel,
                                  module_folders=[kernel, folder][::step])
        assert chosen['ib_ehca'].data == MINE

    @pytest.mark.parametrize('name', ['fixed.ko',
                                      f'{INSTALLED}/kernel/a/ib_ehca.ko'])
    def test_own_folder_wins_however_it_has_the_module(self, install, folder,
                                                       name):
        kernel = install({'ib_ehca.ko': STOCK})
        chosen = selected_modules(kernel=kernel, module_folders=[
            kernel, write_tree(folder, {name: MINE})])
        assert {name: each.data for name, each in chosen.items()} == {
            'ib_ehca': MINE}

    def test_update_for_another_kernel_is_not_passed_over(self, install):
        kernel = install({
            f'{INSTALLED}/updates/ib_ehca.ko': fakes.module(vermagic='2.6.9'),
            f'{INSTALLED}/kernel/ib_ehca.ko': STOCK})
        assert_refused(Status.BAD_MODULES, 'for Linux 2.6.9', '-k', kernel)

    def test_with_module_goes_by_the_name_inside(self, install, folder):
        write_tree(folder, {'fixed-2.ko': MINE,
                            'x.ko': fakes.module(name='new')})
        config = Config(
            kernel=install({f'{INSTALLED}/updates/ib_ehca.ko': STOCK}),
            with_modules=[folder / 'fixed-2.ko', folder / 'x.ko'])
        chosen = LinuxLaunch(config).selection.modules
        assert (sorted(chosen), chosen['ib_ehca'].data) == (
            ['ib_ehca', 'new'], MINE)
        note, = LinuxLaunch(config).notes()
        assert note.startswith(f'{folder}/fixed-2.ko replaces ')

    def test_module_in_an_overlay(self, install, folder):
        write_tree(folder, {f'{INSTALLED}/updates/ib_ehca.ko': MINE})
        chosen = selected_modules(kernel=install({'ib_ehca.ko': STOCK}),
                                  overlays=[folder])
        assert chosen['ib_ehca'].data == MINE

    @pytest.mark.parametrize('option', ['--copy', '--overlay'])
    def test_module_that_is_only_copied(self, install, folder, option):
        write_tree(folder, {'lib/modules/other/updates/ib_ehca.ko': MINE})
        assert b'is only copied' in launch(
            '-n', '-k', install({'ib_ehca.ko': STOCK}), option, folder).stderr

    def test_refusals(self, install, folder):
        write_tree(folder, {'a.ko': MINE, 'b.ko': STOCK})
        mine = ['--with-module', folder / 'a.ko']
        assert_refused(Status.BAD_MODULES, 'cannot replace the driver that is '
                       'built in', '-k', install({}, fakes.kernel()), *mine)
        args = ['-k', install({})]
        assert_refused(Status.USAGE, 'are both the module ib_ehca', *args,
                       *mine, '--with-module', folder / 'b.ko')
        assert_refused(Status.BAD_MODULES, 'c.ko: No such file', *args,
                       '--with-module', folder / 'c.ko')
        assert_refused(Status.USAGE, '--with-module takes one', *args,
                       '--modules', folder / 'a.ko')


def test_dependencies_by_symbols(install, folder):
    """The kernel exports printk; a module that also does is not wanted."""
    write_tree(folder, {'a.ko': fakes.module(imports=['.verb', 'printk'])})
    kernel = install({
        'hw/ib_ehca.ko': fakes.module(imports=['helper']),
        'x/core.ko': fakes.module(exports=['verb'], imports=['helper']),
        'x/z_help.ko': fakes.module(exports=['helper']),
        'x/unused.ko': fakes.module(exports=['printk']),
        'x/broken.ko': b'junk',
    }, fakes.kernel(text=fakes.FEATURES,
                    more={'__ksymtab_strings': b'printk\0'}))
    chosen = selected_modules(kernel=kernel, with_modules=[folder / 'a.ko'])
    assert {name: each.depends for name, each in chosen.items()} == {
        'z_help': [], 'core': ['z_help'], 'ib_ehca': ['z_help'], 'a': ['core']}
    assert list(chosen).index('core') < list(chosen).index('a')


class TestParameters:
    @pytest.mark.parametrize('text, cause', named({
        'name': ('scalling_code=1', "no parameter 'scalling_code'; it has "
                 'nr_ports, scaling_code$'),
        'module': ('ib_echa.nr_ports=1', 'ib_echa is neither built in .*'
                   'these have parameters: ib_ehca$'),
        'built_in': ('printk.tim=1', "no parameter 'tim'; it has time$"),
        'invisible': ('nr_ports=\u00a01', 'U.00A0 NO-BREAK SPACE'),
    }))
    def test_refused(self, install, text, cause):
        kernel = install({'ib_ehca.ko': STOCK}, MODULAR + b'printk.time\0')
        assert_refused(Status.USAGE, cause, '-k', kernel, '-p', text)

    def test_accepted(self, install, folder):
        kernel = install({'ib_ehca.ko': STOCK,
                          'a/idle.ko': fakes.module(parameters=['x'])},
                         MODULAR + b'printk.time\0')
        write_tree(folder, {'own.ko': fakes.module(parameters=['level'])})
        line = launch('-n', '-k', kernel, '--copy', folder / 'own.ko', *(
            f'-p{text}' for text in ('scaling-code=1', 'dyndbg=+p', 'idle.x=1',
                                     'printk.time=1', 'own.level=2')))
        assert b' printk.time=1 own.level=2' in line.stdout

    def test_real_driver(self, kernel):
        assert_refused(Status.USAGE, 'it has .*nr_ports', '-k', kernel,
                       '-p', 'scalling_code=1')
