# SPDX-License-Identifier: GPL-2.0-or-later
"""Type at a program, as a user would."""

import os
import pty
import re
import select
import subprocess
import termios


class Terminal:
    """A program on a pseudo-terminal."""

    def __init__(self, test, command):
        self.test = test
        self.master, self.slave = pty.openpty()
        test.addCleanup(os.close, self.master)
        test.addCleanup(os.close, self.slave)
        self.mode = termios.tcgetattr(self.slave)
        self.process = test.enterContext(subprocess.Popen(
            command, stdin=self.slave, stdout=self.slave, stderr=self.slave))
        test.addCleanup(self.process.terminate)
        self.unread = b''

    def type(self, keys, then):
        os.write(self.master, keys)
        while not (match := re.search(then, self.unread, re.DOTALL)):
            self.test.assertTrue(select.select([self.master], [], [], 60)[0],
                                 f'no {then} in {self.unread}')
            self.unread += os.read(self.master, 4096)
        self.unread = self.unread[match.end():]

    def finish(self, keys, status):
        os.write(self.master, keys)
        self.test.assertEqual(self.process.wait(60), status)
        self.test.assertEqual(termios.tcgetattr(self.slave), self.mode)
