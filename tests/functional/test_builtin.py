# SPDX-License-Identifier: GPL-2.0-or-later
"""The built-in guest, as ehca-run and as plain QEMU start it."""

import re
import shlex

import pytest

from ehca import Config, Machine, Status
from support import EHCA_RUN, assert_refused, launch, named


def test_through_a_symlink_in_another_folder(folder):
    (folder / 'run').symlink_to(EHCA_RUN)
    result = launch(program='./run', cwd=folder)
    assert b'--kernel' in result.stdout
    assert result.stderr == b''
    assert [file.name for file in folder.iterdir()] == ['run']


@pytest.mark.parametrize('adapters', named({
    'default': [''],
    'ehca1': ['model=ehca1'],
    'one_port': ['ports=1'],
    'two_adapters': ['', 'model=ehca1'],
    'latched': ['events=latched'],
}))
def test_breaks_no_rule(adapters):
    config = Config(adapters=adapters, qemu_args=['-d', 'guest_errors'])
    with Machine(config) as machine:
        assert machine.wait(60) == 0, machine.console
        assert machine.qemu_log == ''


@pytest.mark.parametrize('adapter', ['events=pulse', 'events=latched',
                                     'ports=1'])
def test_waits_for_a_path_if_told_to(adapter):
    """The fault stands for a switch whose ports are not active yet."""
    result = launch('--adapter', adapter, '--fault', 'packet=drop,count=3',
                    '--strict', '--', '-append', 'wait=60')
    assert result.stdout.count(b'data correct') == 2


@pytest.mark.parametrize('args, cause', named({
    'wait': (['--', '-append', 'wait=1'], b'reached port 2 within 1 s'),
    'no_wait': ([], b'a receive did not complete'),
}))
def test_fails_without_a_path(args, cause):
    assert cause in launch('--fault', 'packet=drop', *args, status=1).stdout


def test_fails_without_an_adapter():
    with Machine(Config(adapters=[])) as machine:
        assert machine.wait(60) == 1, machine.console


def test_failure_is_the_exit_status():
    result = launch('--adapter', 'link=off,link2=off', status=1)
    assert re.search(b'(?i)port', result.stdout)


def test_dry_run_prints_a_command_that_works():
    program, *args = shlex.split(launch('-n').stdout.decode())
    assert b'--kernel' in launch(*args, program=program).stdout


def test_options_reach_qemu():
    result = launch('--', '-trace', 'ehca_*')
    assert b'H_QUERY_HCA' in result.stderr


def test_bad_property():
    result = assert_refused(Status.QEMU, 'QEMU exited', '--adapter', 'ports=3')
    assert b'ports' in result.stderr
