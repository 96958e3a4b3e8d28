# SPDX-License-Identifier: GPL-2.0-or-later
"""The ways in which a run can fail."""

import enum


class Status(enum.IntEnum):
    """Causes of failure.  Each is also an exit status of ehca-run."""

    FAILED = 1
    USAGE = 2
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


class Error(Exception):
    """A failure, with a message for the user."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status
