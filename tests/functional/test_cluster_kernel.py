# SPDX-License-Identifier: GPL-2.0-or-later
"""The commands of ehca-run --nodes, on the one kernel that boots quickest."""

import unittest

from ehca import Kernel, Status
from pseudo_terminal import Terminal
from support import EHCA_RUN, KERNEL_FOLDER, KERNELS, Test


@unittest.skipUnless(KERNELS, f'no NAME/vmlinux in {KERNEL_FOLDER}')
class Nodes(Test):
    def setUp(self):
        kernel = max(KERNELS, key=lambda path: Kernel(path).version)
        self.options = ['-k', kernel, '--nodes', '2']

    def run_nodes(self, *args, status=0):
        result = self.launch(*self.options, *args, status=status)
        return (sorted(result.stdout.decode().splitlines()),
                result.stderr.decode())

    def test_client_and_server(self):
        lines, errors = self.run_nodes(
            '--before', 'all', 'hostname',
            '--beside', '2', 'tcp-stream receive 5001',
            '--exec', 'tcp-stream send 10.77.0.2 5001 100000; '
                      'printf unfinished >&2; exit 7', status=7)
        self.assertRegex(lines[0], '^node1: 100000 bytes')
        self.assertEqual(lines[1:], ['node1: node1', f'node2{lines[0][5:]}',
                                     'node2: node2'])
        self.assertEqual(errors, 'node1: unfinished\n')

    def test_shell_is_the_first_nodes(self):
        shell = Terminal(self, [EHCA_RUN, *self.options,
                                '--beside', '2', 'sleep 1000'])
        shell.type(b'', b'port 1: ACTIVE.*# ')
        shell.type(b'echo "<$(hostname)>"\r', b'\n<node1>')
        shell.finish(b'\x1d', 130)

    def test_failed_server_ends_the_run(self):
        _, errors = self.run_nodes('--beside', '2', 'exit 9',
                                   '--exec', 'sleep 1000', status=9)
        self.assertEqual(errors,
                         "ehca-run: node2: 'exit 9' exited with status 9\n")

    def test_idle_node_that_leaves_ends_the_run(self):
        _, errors = self.run_nodes(
            '--before', '2', '(sleep 1; poweroff) >/dev/null 2>&1 &',
            '--exec', 'sleep 1000', status=Status.POWERED_OFF)
        self.assertRegex(errors, '^ehca-run: node2: ')
