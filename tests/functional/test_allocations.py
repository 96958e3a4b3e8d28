# SPDX-License-Identifier: GPL-2.0-or-later
"""Failed allocations and memory leaks, on kernels without debug options."""

import re

import pytest

from ehca import Config, Error, Guest, Status, paths
from ehca.linux import elf
from ehca.linux.module import Module
from ehca.migration import migrate
from planted import BUGGY, CLEAN, LIFE_CYCLE
from support import assert_refused, launch

LEAK = 'hcall=H_QUERY_MR,status=H_HARDWARE'
CYCLE = LIFE_CYCLE.replace(';', ' &&')


def fault_of(guest, number):
    return next(each for each in guest.qmp(
        'query-ib-faults', node=guest.first_adapter()) if each['id'] == number)


def fails_only_with(guest, spec, command):
    """The command fails with the fault, which fires, and passes without."""
    number = guest.arm(spec)
    assert guest.run(command).status, spec
    assert fault_of(guest, number)['hits'], spec
    guest.qmp('ib-remove-fault', node=guest.first_adapter(), id=number)
    guest.output(command)


@pytest.mark.parametrize('kind', ['kmalloc', 'slab', 'page', 'vmalloc', 'idr'])
def test_each_kind_of_allocation_fails(kind):
    with Guest(Config(kernel=CLEAN, load_modules=False,
                      watch_memory=True)) as guest:
        fails_only_with(guest, f'alloc={kind}', f'unload-modules; {CYCLE}')
        guest.check_memory_leaks()


def test_fault_migrates():
    with Guest(Config(kernel=CLEAN,
                      faults=['alloc=idr,at=toy_send'])) as guest:
        migrate(guest)
        assert guest.run('toy-send').status
        assert fault_of(guest, 1)['hits'] == 1


def test_leak_is_named_and_can_be_allowed():
    args = ['-k', BUGGY, '--no-load', '--memory-leaks', '-f', LEAK, '-e',
            LIFE_CYCLE]
    assert re.search(
        r'1 from __kmalloc in toy_verify_region:\n +toy_verify_region\+0x\w+ '
        r'\[ib_ehca\] at \S+register.c:\d+\n',
        launch(*args, status=Status.LEAK).stderr.decode())
    launch(*args, '--allow', 'in toy_verify_region')


def test_memory_of_a_loaded_module_is_no_leak():
    launch('-k', BUGGY, '--memory-leaks', '-f', LEAK, '-e',
           'toy-register; true')


@pytest.mark.parametrize('way', ['later', 'config', 'adapter', 'qemu'])
def test_qemu_has_the_symbols_however_early_a_fault_comes(way):
    """The launcher sends the symbols during the boot, if no fault is early."""
    spec = 'alloc=idr,at=toy_send'
    value = 'fault=' + spec.replace(',', ',,')
    fields = {'config': {'faults': [spec]}, 'adapter': {'adapters': [value]},
              'qemu': {'qemu_args': ['-global', f'ehca.fault={spec}']}}
    with Guest(Config(kernel=CLEAN, **fields.get(way, {}))) as guest:
        if way == 'later':
            guest.arm(spec)
        assert guest.run(CYCLE).status
        fault, = guest.qmp('query-ib-faults', node=guest.first_adapter())
        assert fault['hits']


def test_check_needs_the_watch():
    with Guest(Config(kernel=CLEAN)) as guest:
        with pytest.raises(Error, match='needs Config.watch_memory'):
            guest.check_memory_leaks()
    assert_refused(Status.USAGE, '--memory-leaks needs --kernel',
                   '--memory-leaks')


def test_guest_gets_a_module_without_its_debug_information():
    module = Module(CLEAN.parent / 'ib_ehca.ko')
    whole, short = elf.Elf(module.data), elf.Elf(module.for_guest)
    assert whole.section('.debug_info') and not short.section('.debug_info')
    assert len(module.for_guest) < len(module.data) / 2
    assert short.symbols() == whole.symbols()
    assert short.section('.text') == whole.section('.text')


@pytest.mark.parametrize('cpus', [1, 2])
def test_real_ehca_driver(kernel, cpus):
    command = 'ehca-pingpong -n 1 -q 40 rc-send'
    with Guest(Config(kernel=kernel, cpus=cpus, watch_memory=True)) as guest:
        for spec in ('alloc=slab,at=ehca_create_cq', 'alloc=idr',
                     'alloc=page,at=ipz_queue_ctor', 'alloc=any'):
            fails_only_with(guest, spec, command)


def test_stock_infinipath_driver():
    config = Config(kernel=paths.STOCK_KERNEL, card='ipath', watch_memory=True)
    command = 'ehca-pingpong -n 1 -q 4 -g 1 -s 100 -w event rc-send'
    with Guest(config) as guest:
        for spec in ('alloc=kmalloc,at=qib_qp_priv_alloc',
                     'alloc=vmalloc,at=rvt_create_qp',
                     'alloc=idr,at=alloc_begin_idr_uobject'):
            fails_only_with(guest, spec, command)
        guest.output('unload-modules')
        guest.check_memory_leaks()

        # docs/defects.rst has this leak of the probe's error path.
        guest.arm('alloc=kmalloc,at=qib_create_ctxts')
        guest.output('load-modules; unload-modules')
        with pytest.raises(Error, match='in qib_init_iba6120_funcs') as caught:
            guest.check_memory_leaks()
        assert caught.value.status == Status.LEAK


def test_read_of_the_infinipath():
    with Guest(Config(kernel=paths.STOCK_KERNEL, card='ipath', faults=[
            'read=Revision,at=qib_init_iba6120_funcs'],
            load_modules=False)) as guest:
        assert guest.run('load-modules; wait-for-ports').status == 2
        assert 'Revision register read failure' in guest.console
