# SPDX-License-Identifier: GPL-2.0-or-later
"""The built-in guest's exchange, with nodes that run Debian's kernel."""

import re

import pytest

from ehca import Status, paths
from ehca.linux import image
from support import assert_refused, launch

MIXED = '--nodes', '2', '--card', '2=ipath'


def lines_of(result, node):
    return re.findall(f'(?m)^node{node}: +(.*)', result.stdout.decode())


def assert_passed(result, node, peers):
    lines = lines_of(result, node)
    assert (f'RDMA write, RDMA read and RC send with each of {peers} peers: '
            'data correct') in lines
    assert lines[-1] == 'PASSED'


def test_make_demo():
    release = image.kernel(paths.STOCK_KERNEL, 'ipath').release
    result = launch(*MIXED, '--strict')
    assert result.stderr == b''
    assert result.stdout.endswith(b': PASSED\n')
    assert lines_of(result, 1)[0].startswith('Found an eHCA2')
    assert lines_of(result, 2)[:2] == [
        f'Linux {release} on x86_64',
        'Found qib0, driver ib_qib, GUID 0200ec0000020000']
    for node in 1, 2:
        assert_passed(result, node, 1)


def test_two_of_each_card():
    result = launch('--nodes', '4', '--card', '1=ipath', '--card', '3=ipath')
    for node in range(1, 5):
        assert_passed(result, node, 3)


def test_linux_checks_the_data():
    result = launch(*MIXED, '--fault', 'packet=corrupt,opcode=write-middle',
                    status=1)
    assert re.search(rb'node2: ehca-peers: byte \d+ of write 1020 is ',
                     result.stderr)
    assert 'PASSED' not in lines_of(result, 2)


def test_shell_can_join_the_exchange():
    result = launch(*MIXED, '--shell',
                    input=b'ehca-peers 3 2; echo $?; ehca-peers 2 2; exit 7',
                    status=7)
    assert b'3 is not a number from 1 to 2' in result.stderr
    assert lines_of(result, 2)[0] == '2'
    assert_passed(result, 2, 1)


@pytest.mark.parametrize('args, cause', [
    ([*MIXED, '--shell', '--exec', 'true'], '--shell does not go with --exec'),
    (['--shell'], '--shell needs --kernel'),
    (['--nodes', '3', '--card', 'ipath', '--card', '1=ehca',
      '--beside', '3', 'true'], '--beside needs --exec or --shell'),
])
def test_refuses(args, cause):
    assert_refused(Status.USAGE, cause, *args)
