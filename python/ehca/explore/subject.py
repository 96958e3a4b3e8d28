# SPDX-License-Identifier: GPL-2.0-or-later
"""Prepare a search: the code to watch, its workloads, and its coverage."""

import collections
import dataclasses
import math
import re
from collections.abc import Sequence
from pathlib import Path

from .. import host, nodes, outputs
from ..config import Config
from ..coverage import Coverage, choice
from ..coverage.code import Counts
from ..coverage.counters import Pages
from ..errors import Error, Status
from ..findings import printable
from ..hardware import EHCA
from ..launch import LinuxLaunch
from ..selftest import module, subject
from ..trials.workload import SECOND, Ending, Workload, launch_of
from . import workloads
from .corpus import Corpus, Subject
from .inputs import Scenario

# New code in these modules counts too, as it leads into the driver.
_INFINIBAND = re.compile(r'ib_|iw_|rdma|rds')


def launch_for(config: Config) -> tuple[LinuxLaunch, list[str]]:
    """The guest with the user's options, and the notes on it."""
    (config, notes), = nodes.assign(config, 1)
    launch = LinuxLaunch(config)
    if launch.selection.driver not in launch.selection.modules:
        raise Error(Status.USAGE, f'a search needs {launch.selection.driver} '
                    'as a module, to load and unload it')
    # This checks the options against a deterministic run.
    launch_of(launch, 'true').kernel_command_line()
    return launch, [*notes, *launch.notes()]


def pages_of(launch: LinuxLaunch, more: Sequence[str]) -> Pages:
    """The code whose coverage guides the search, the driver's first."""
    driver = launch.selection.driver
    names = [driver, *filter(_INFINIBAND.match, launch.selection.modules),
             *more]
    return Pages([choice.find(launch, name, driver)
                  for name in dict.fromkeys(names)])


def subject_of(launch: LinuxLaunch, pages: Pages) -> Subject:
    driver = pages.codes[0]
    lines = {line for each in driver.lines_at.values() for line in each}
    unit = 'lines' if lines else 'bytes'
    return Subject(launch.kernel.release, driver.name, launch.digest(unit),
                   unit, len(lines) or driver.size)


def _test_module(config: Config, tree: Path | None, folder: Path) -> Path:
    """Build the test module into the corpus, for the findings' commands."""
    path = folder / f'{module.NAME}.ko'
    if not path.exists():
        with host.private_folder() as scratch:
            outputs.replace(path, module.build(
                subject.Subject(config, scratch, tree)).read_bytes())
    return path


def built_in(config: Config, tree: Path | None,
             folder: Path) -> tuple[list[Scenario], list[str]]:
    """A scenario for each built-in workload, and notes on those left out."""
    first = [Scenario(workload=command)
             for command in ['', *workloads.COMMANDS[config.card]]]
    if config.card != EHCA.name:
        return first, []
    try:
        path = _test_module(config, tree, folder)
    except (subject.Skip, Error) as error:
        if tree:
            raise
        return first, [f'the verbs of the kernel are left out: {error}']
    return [*first, *(Scenario(workload=command, module=path.name)
                      for command in workloads.MODULE_COMMANDS)], []


def of_command(launch: LinuxLaunch, command: str) -> Scenario:
    """Run a user's command, which must succeed, to learn its limits."""
    scenario = Scenario(workload=command, limits=(100, 1000))
    config = launch.config
    adapters = (workloads.ADAPTERS[config.card][0]
                if tuple(config.adapters) == ('',) else ())
    script = scenario.script.removesuffix('; unload-modules')
    with Workload(launch_of(launch, script,
                            adapters=adapters or config.adapters),
                  None, lambda: None) as workload, workload.start() as trial:
        # A kernel that fails is a finding, and no fault of the command.
        if trial.ending is Ending.FINISHED and trial.status:
            raise Error(Status.WORKLOAD, printable(
                f'with no fault, {command!r} exited with status '
                f'{trial.status}: {trial.stderr.strip()}'))
        if trial.ending is not Ending.FINISHED:
            return Scenario(workload=command)
        seconds = math.ceil((trial.clock.time - workload.start_time) / SECOND)
    return dataclasses.replace(scenario, limits=(2 * seconds,
                                                 20 + 3 * seconds))


def add_coverage(corpus: Corpus, pages: Pages, names: Sequence[str],
                 total: Coverage) -> None:
    """Each instruction that the search has reached counts once."""
    for code in pages.codes:
        if code.name in names:
            sizes = {address: size for entry in corpus.entries.values()
                     for address, size in entry.code.get(code.name, ())}
            total.add(code, Counts(collections.Counter(list(sizes)), sizes))
