# SPDX-License-Identifier: GPL-2.0-or-later
"""The built-in guest, as ehca-run and as plain QEMU start it."""

import shlex

from ehca import Config, Machine, Status
from support import EHCA_RUN, Test, cases


class Builtin(Test):
    def test_through_a_symlink_in_another_folder(self):
        folder = self.folder()
        (folder / 'run').symlink_to(EHCA_RUN)
        result = self.launch(program='./run', cwd=folder)
        self.assertIn(b'--kernel', result.stdout)
        self.assertEqual(result.stderr, b'')
        self.assertEqual([file.name for file in folder.iterdir()], ['run'])

    @cases({'default': [''], 'ehca1': ['model=ehca1'], 'one_port': ['ports=1'],
            'two_adapters': ['', 'model=ehca1']})
    def test_breaks_no_rule(self, *adapters):
        config = Config(adapters=adapters, qemu_args=['-d', 'guest_errors'])
        with Machine(config) as machine:
            self.assertEqual(machine.wait(60), 0, machine.console)
            self.assertEqual(machine.qemu_log, '')

    def test_fails_without_an_adapter(self):
        with Machine(Config(adapters=[])) as machine:
            self.assertEqual(machine.wait(60), 1, machine.console)

    def test_failure_is_the_exit_status(self):
        result = self.launch('--adapter', 'link=off,link2=off', status=1)
        self.assertRegex(result.stdout, b'(?i)port')

    def test_dry_run_prints_a_command_that_works(self):
        program, *args = shlex.split(self.launch('-n').stdout.decode())
        self.assertIn(b'--kernel', self.launch(*args, program=program).stdout)

    def test_options_reach_qemu(self):
        result = self.launch('--', '-trace', 'ehca_*')
        self.assertIn(b'H_QUERY_HCA', result.stderr)

    def test_bad_property(self):
        result = self.assert_refused(Status.QEMU, 'QEMU exited',
                                     '--adapter', 'ports=3')
        self.assertIn(b'ports', result.stderr)
