# SPDX-License-Identifier: GPL-2.0-or-later
"""The end of a run: its last messages, and the launcher's exit status."""

from collections.abc import Callable

from .. import findings, host
from ..errors import BISECT_BAD, BISECT_SKIP, Error, Status
from ..findings import Finding, Kind, printable
from .coverage import Measurement
from .terminal import say


def _report(run: findings.Run, error: Error | None) -> list[Finding]:
    if error:
        say(error)
    for failure in run.output_failures:
        say(printable(failure))
    found = run.findings()
    if found:
        # A panic's message and QEMU's log have shown the other stacks.
        panicked = error is not None and error.status == Status.PANIC
        say(findings.summary(found, () if panicked else [Kind.WARNING]))
    return found


def conclude(work: Callable[[], int], close: Callable[[], None],
             run: findings.Run, measurement: Measurement, strict: bool,
             bisect: bool = False) -> int:
    """Call work() for the command's status, then close(); report on `run`."""
    status, error = 0, None
    try:
        try:
            status = work()
        except Error as caught:
            error = caught
        close()
    finally:
        # A signal may have come before close() could defer it.
        with host.signals_deferred():
            close()
            written = measurement.finish()
            error = error or run.late_failure
            found = _report(run, error)

    if not (error or status) and strict and found:
        error = findings.strict_error(found)
        say('so the strict run has failed; --allow REGEX accepts a report')
    elif not (error or status) and (run.output_failures or not written):
        error = Error(Status.OUTPUT, '')
    if not bisect:
        return error.status if error else status
    if error:
        return error.bisect_status
    return status if status in (0, BISECT_SKIP) else BISECT_BAD
