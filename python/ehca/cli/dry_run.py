# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run --dry-run: the commands that run a subnet with no launcher."""

import shlex
from pathlib import Path

from ..config import Config
from ..fabric import opensm
from ..fabric.subnet import Subnet, SwitchConfig
from .terminal import say, show


def print_commands(subnet: Subnet, folder: Path | None) -> None:
    """Also write the files that they load, if there is a folder."""
    several = bool(subnet.switches)
    sockets = Path(folder or '').absolute()
    configs: dict[str, Config] = {
        **{f'switch{number}': subnet.switch(number, sockets)
           for number in subnet.switches},
        **{f'node{number}': subnet.node(number, sockets).standalone()
           for number in subnet.nodes}}
    if folder:
        folder.mkdir(mode=0o700 if several else 0o777, parents=True,
                     exist_ok=True)
    elif subnet.config.kernel is not None:
        say('add --save DIR to write the files that are loaded')

    for name, config in configs.items():
        images = config.images(with_agent=False)
        paths = {image: sockets / (f'{name}-{image}' if several else image)
                 for image in images}
        if folder:
            for image, data in images.items():
                paths[image].write_bytes(data)
        line = shlex.join([
            *config.command({image: str(paths[image]) for image in images}),
            *([] if isinstance(config, SwitchConfig)
              else ['-serial', 'mon:stdio']), *config.qemu_args])
        show(f'# {name}\n{line}\n' if several else f'{line}\n')
    if subnet.config.sm == 'opensm':
        show(f'# opensm\n{opensm.shell_line(subnet.config)}\n')
