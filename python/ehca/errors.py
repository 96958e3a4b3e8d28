# SPDX-License-Identifier: GPL-2.0-or-later
"""The ways in which a run can fail."""

import enum

# What "git bisect run" takes these exit statuses for
BISECT_BAD, BISECT_SKIP, BISECT_ABORT = 1, 125, 255


class Status(enum.IntEnum):
    """Causes of failure.  Each is also an exit status of ehca-run."""

    FAILED = 1
    USAGE = 2
    NO_DISK = 104
    OUTPUT = 105
    STRICT = 106
    OPENSM = 107
    DIVERGED = 108
    WORKLOAD = 109
    NOT_A_KERNEL = 110
    WRONG_ARCHITECTURE = 111
    LITTLE_ENDIAN = 112
    NO_DRIVER = 113
    BAD_MODULES = 114
    NO_USER_SPACE = 115
    NO_ADAPTER = 116
    NO_IPOIB = 117
    REBOOTED = 118
    POWERED_OFF = 119
    LEAK = 120
    HANG = 121
    STOPPED = 122
    PANIC = 123
    TIMEOUT = 124
    QEMU = 125


_UNTESTED = {Status.NOT_A_KERNEL, Status.WRONG_ARCHITECTURE,
             Status.LITTLE_ENDIAN, Status.NO_DRIVER, Status.BAD_MODULES,
             Status.NO_USER_SPACE, Status.NO_ADAPTER, Status.NO_IPOIB,
             Status.NO_DISK}
# Failures of the host or of the options, which no other kernel would mend
_HOST_FAILURES = {Status.USAGE, Status.OUTPUT, Status.OPENSM, Status.QEMU}


class Error(Exception):
    """A failure, with a message for the user.

    `untested` is set if the run did not get as far as testing the kernel.
    """

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.untested = status in _UNTESTED

    @property
    def bisect_status(self) -> int:
        """The exit status that tells "git bisect run" of this failure."""
        if self.untested:
            return BISECT_SKIP
        return BISECT_ABORT if self.status in _HOST_FAILURES else BISECT_BAD
