# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run --dry-run: print QEMU commands that work without the launcher."""

import dataclasses
import shlex
from pathlib import Path

from .. import outputs
from ..config import Config
from ..errors import Error, Status
from ..fabric import opensm
from ..fabric.subnet import Subnet
from ..findings import printable
from ..launch import Launch, SwitchLaunch, guest_launch
from ..qemu.properties import escape, has_property
from .terminal import say, show


def _with_faults_as_property(config: Config) -> Config:
    """Without the launcher, nothing would arm config.faults through QMP."""
    if not config.faults:
        return config
    first, *others = config.adapters
    if has_property(first, 'fault') or ';' in ''.join(config.faults):
        raise Error(Status.USAGE, 'with --dry-run, give each fault a --fault '
                    "of its own, with no ';' and no fault= in --adapter")
    first += f"{first and ','}fault={escape(';'.join(config.faults))}"
    return dataclasses.replace(config, adapters=[first, *others], faults=())


def print_commands(subnet: Subnet, folder: Path | None) -> None:
    """Print each process's command, and write its images to any `folder`."""
    outputs.check_config(subnet.config)
    several = bool(subnet.switches)
    sockets = Path(folder or '').absolute()
    launches: dict[str, Launch] = {
        **{f'switch{number}': SwitchLaunch(subnet.switch(number, sockets))
           for number in subnet.switches},
        **{f'node{number}': guest_launch(
            _with_faults_as_property(subnet.node(number, sockets)))
           for number in subnet.nodes}}
    if folder:
        folder.mkdir(mode=0o700 if several else 0o777, parents=True,
                     exist_ok=True)
    elif subnet.linux_nodes:
        say('add --save DIR to write the files that the command loads')

    for number in filter(subnet.is_first_of_its_kind, subnet.nodes):
        for note in [*subnet.assigned[number].notes,
                     *launches[f'node{number}'].notes()]:
            say(printable(note))
    for name, launch in launches.items():
        images = launch.images(with_agent=False)
        paths = {image: sockets / (f'{name}-{image}' if several else image)
                 for image in images}
        if folder:
            for image, data in images.items():
                outputs.replace(paths[image], data)
        line = shlex.join([
            *launch.command({image: str(paths[image]) for image in images}),
            *([] if isinstance(launch, SwitchLaunch)
              else ['-serial', 'mon:stdio']), *launch.config.qemu_args])
        show(f'# {name}\n{line}\n' if several else f'{line}\n')
    if subnet.config.sm == 'opensm':
        show(f'# opensm\n{opensm.shell_line(subnet.config)}\n')
