# SPDX-License-Identifier: GPL-2.0-or-later
"""Steps that many cases take with the two cards of node 1.

The drivers loop a port's traffic to itself back in software, so only that
between two cards passes the chip.  Faults and cables are those of unit 0.
"""

import re
import struct
from collections.abc import Callable
from typing import Any

from ..case import Case, Fields, Run
from ..subject import Subject

UNITS = 0, 1
QIB = 'ib_qib'
FILES = '/mnt'
ACTIVE, DOWN = '4: ACTIVE', '1: DOWN'
# The tests of ehca-pingpong.  ud-send-imm has a case of its own.
OPERATIONS = 'rc uc ud-send ud-send-grh srq-send'


def case(name: str, summary: str, run: Callable[[Run], object],
         config: Fields = {}, *, any_driver: bool = False,
         **fields: Any) -> Case:
    """A case for a guest with two cards."""
    def checked(subject: Subject) -> Fields:
        if not any_driver:
            need_qib(subject)
        return {'adapters': ['', ''], **config}

    return Case(name=name, summary=summary, run=run, config=checked, **fields)


def need_qib(subject: Subject) -> None:
    subject.need(subject.module == QIB, f'the case is for {QIB}')
    subject.need(not subject.kernel.platform.big_endian,
                 "the case needs the amd64 guest's programs")


def device(run: Run, unit: int = 0) -> str:
    return f"{run.subject.module.removeprefix('ib_')}{unit}"


def folder(run: Run, unit: int = 0) -> str:
    return f'/sys/class/infiniband/{device(run, unit)}'


def port(run: Run, unit: int = 0) -> str:
    return f'{folder(run, unit)}/ports/1'


def read(run: Run, path: str) -> str:
    return run.sh(f'cat {path}').strip()


def lid(run: Run, unit: int) -> int:
    return int(read(run, f'{port(run, unit)}/lid'), 16)


def model(run: Run, unit: int = 0) -> Any:
    """The card as QEMU knows it."""
    return [node for node in run.guest.qmp('query-ib-nodes')
            if node['type'] == 'ipath'][unit]


def await_port(run: Run, expected: str = ACTIVE, name: str = 'state',
               unit: int = 0) -> None:
    path = f'{port(run, unit)}/{name}'
    run.eventually(path, lambda: read(run, path), expected)


def load(run: Run, *parameters: str) -> None:
    run.sh(f"modprobe {run.subject.module} {' '.join(parameters)}")


def reload(run: Run, *parameters: str) -> None:
    run.sh(f'rmmod {run.subject.module}')
    load(run, *parameters)
    for unit in UNITS:
        await_port(run, unit=unit)


def pingpong(run: Run, tests: str = OPERATIONS, *, count: int = 2,
             options: str = '--size 4096 --depth 4 --wait event') -> None:
    """Pass checked messages between the cards, in both directions."""
    output = run.sh(f'ehca-pingpong --device {device(run)} --peer '
                    f'{device(run, 1)} --count {count} {options} {tests}')
    run.check(' 0 skipped' in output, f'tests were skipped:\n{output}')


def wire_test(run: Run, tests: str, units: tuple[int, int] = UNITS) -> str:
    """Each complaint is judged apart, and the case goes on."""
    result = run.guest.run(f'wire-test {device(run, units[0])} '
                           f'{device(run, units[1])} {tests}', run.timeout)
    if result.status:
        run.failures += dict.fromkeys(
            result.stderr.splitlines()
            or [f'wire-test {tests} exited with status {result.status}'])
    return result.stdout


def diag_counter(run: Run, name: str, unit: int = 0) -> int:
    return int(read(run, f'{port(run, unit)}/diag_counters/{name}'))


def mount_files(run: Run) -> None:
    run.sh(f'mount -t ipathfs none {FILES}')


def counters(run: Run, values: str, names: str) -> dict[str, int]:
    """A pair of files of ipathfs; the name of an error counter has an E."""
    mount_files(run)
    data = bytes.fromhex(run.sh(f'xxd -p {FILES}/{values}'))
    rows = run.sh(f'cat {FILES}/{names}; umount {FILES}').splitlines()
    return {row.removeprefix('E '): value for row, (value,)
            in zip(rows, struct.iter_unpack('<Q', data))}


def port_counters(run: Run, unit: int = 0) -> dict[str, int]:
    return counters(run, f'{unit}/port1counters', f'{unit}/portcounter_names')


def driver_counters(run: Run) -> dict[str, int]:
    return counters(run, 'driver_stats', 'driver_stats_names')


def make_node(run: Run, name: str) -> str:
    """Make the file of one of the driver's own character devices."""
    major, minor = read(run, f'/sys/class/ipath/{name}/dev').split(':')
    run.sh(f'rm -f /dev/{name}; mknod /dev/{name} c {major} {minor}')
    return f'/dev/{name}'


def fields(run: Run, command: str) -> dict[str, str]:
    """The output of one of the diagnostics, such as smpquery."""
    return dict(re.findall(r'(?m)^(\w+):\.+(.*)', run.sh(command)))
