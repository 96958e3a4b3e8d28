# SPDX-License-Identifier: GPL-2.0-or-later
"""The commands of ehca-run --nodes, on the newest kernel only."""

import re

import pytest

from ehca import Status
from pseudo_terminal import Terminal
from support import EHCA_RUN, launch


@pytest.fixture
def options(newest_kernel):
    return ['-k', newest_kernel, '--nodes', '2']


@pytest.fixture
def run_nodes(options):
    def run_nodes(*args, status=0):
        result = launch(*options, *args, status=status)
        return (sorted(result.stdout.decode().splitlines()),
                result.stderr.decode())
    return run_nodes


def test_client_and_server(run_nodes):
    lines, errors = run_nodes(
        '--before', 'all', 'hostname',
        '--beside', '2', 'tcp-stream receive 5001',
        '--exec', 'tcp-stream send 10.77.0.2 5001 100000; '
        'printf unfinished >&2; exit 7', status=7)
    assert re.search('^node1: 100000 bytes', lines[0])
    assert lines[1:] == ['node1: node1', f'node2{lines[0][5:]}',
                         'node2: node2']
    assert errors == 'node1: unfinished\n'


def test_shell_runs_on_node_1(options, cleanup):
    shell = Terminal(cleanup, [EHCA_RUN, *options,
                               '--beside', '2', 'sleep 1000'])
    shell.type(b'', b'port 1: ACTIVE.*# ')
    shell.type(b'echo "<$(hostname)>"\r', b'\n<node1>')
    shell.finish(b'\x1d', 130)


def test_failed_server_ends_the_run(run_nodes):
    _, errors = run_nodes('--beside', '2', 'exit 9',
                          '--exec', 'sleep 1000', status=9)
    assert errors == "ehca-run: node2: 'exit 9' exited with status 9\n"


def test_idle_node_that_powers_off_ends_the_run(run_nodes):
    _, errors = run_nodes(
        '--before', '2',
        '(tcp-stream receive 5001; poweroff) >/dev/null 2>&1 &',
        '--exec', 'tcp-stream send 10.77.0.2 5001 1 2>&1; sleep 1000',
        status=Status.POWERED_OFF)
    assert re.search('^ehca-run: node2: ', errors)
