# SPDX-License-Identifier: GPL-2.0-or-later
"""Type at a program, as a user would."""

import os
import pty
import re
import select
import subprocess
import termios


class Terminal:
    """A program on a pseudo-terminal.  The ExitStack `cleanup` ends it."""

    def __init__(self, cleanup, command):
        self.master, self.slave = pty.openpty()
        cleanup.callback(os.close, self.master)
        cleanup.callback(os.close, self.slave)
        self.mode = termios.tcgetattr(self.slave)
        self.process = cleanup.enter_context(subprocess.Popen(
            command, stdin=self.slave, stdout=self.slave, stderr=self.slave))
        cleanup.callback(self.process.terminate)
        self.unread = b''

    def type(self, keys, then):
        os.write(self.master, keys)
        while not (match := re.search(then, self.unread, re.DOTALL)):
            ready, _, _ = select.select([self.master], [], [], 60)
            assert ready, f'no {then} in {self.unread}'
            self.unread += os.read(self.master, 4096)
        self.unread = self.unread[match.end():]

    def finish(self, keys, status):
        os.write(self.master, keys)
        assert self.process.wait(60) == status
        assert termios.tcgetattr(self.slave) == self.mode
