# SPDX-License-Identifier: GPL-2.0-or-later
"""A cluster's topology: the Config of each node and switch, with its cables.

Port 1 of each node's first adapter goes to a switch, chosen round-robin.  The
first switch has the subnet manager, the gateway, the host's port and a cable
to each other switch.
"""

import dataclasses
import secrets
from collections.abc import Sequence
from pathlib import Path

from ..config import Config
from ..errors import Error, Status
from ..hardware import EHCA
from ..nodes import assign
from ..paths import sibling
from ..qemu.properties import escape, has_property, with_defaults
from ..validation import SWITCH_GUID_PREFIX
from . import network, umad

# This many nodes and the gateway fill one switch.
MAX_NODES = 62
MAX_SWITCHES = 16

# The low half of a GUID is for the node or switch, the adapter and the port.
_SWITCH_GUID = SWITCH_GUID_PREFIX << 32
_RECONNECT_MS = 200
# The built-in guest's longest wait, in seconds.  A Linux node joins its
# exchange after a boot, or when a user says so.
_WAIT_FOR_LINUX = 'wait=999999'


def with_fabric_name(config: Config) -> Config:
    """config, with a random name for the fabric if OpenSM needs one."""
    if config.sm != 'opensm' or config.fabric:
        return config
    return dataclasses.replace(config, fabric=secrets.token_hex(4))


def _pkeys(config: Config) -> str:
    return ':'.join(map(hex, config.pkeys))


def builtin_switch_options(config: Config) -> list[str]:
    """QEMU's options for the built-in switch, which a lone machine uses."""
    options = []
    if config.gateway:
        options += network.gateway_options(None)
    if config.sm != 'builtin':
        options += ['-global', 'ib-switch.managed=off']
    if config.pkeys:
        options += ['-global', f'ib-switch.pkeys={_pkeys(config)}']
    if config.fabric:
        options += umad.device_options(config.fabric, None)
    return options


def _netdev(name: str, socket: Path, server: bool) -> list[str]:
    role = 'server=on' if server else f'reconnect-ms={_RECONNECT_MS}'
    return ['-netdev', f'stream,id={name},{role},addr.type=unix,'
                       f'addr.path={escape(socket)}']


class Subnet:
    """Nodes and switches are numbered from 1.  A lone node needs no switch."""

    def __init__(self, config: Config, nodes: int, switches: int | None,
                 ipoib: str | None) -> None:
        config = with_fabric_name(config)
        if switches is None:
            # QEMU can log a netdev's input but not that of the host's port
            # (ib-umad), so with a journal that port needs a switch process.
            switches = int(nodes > 1 or bool(config.fabric and config.journal))
        if not 1 <= nodes <= MAX_NODES:
            raise Error(Status.USAGE, f'there can be 1 to {MAX_NODES} nodes')
        if not int(nodes > 1) <= switches <= MAX_SWITCHES:
            raise Error(Status.USAGE,
                        f'there can be 1 to {MAX_SWITCHES} switches')
        if switches and not config.adapters:
            raise Error(Status.USAGE, 'a node needs an adapter')
        if switches and has_property(config.adapters[0], 'netdev'):
            raise Error(Status.USAGE, "a node's first port is cabled to a "
                        'switch, and can have no other netdev')
        if nodes > 1 and any(has_property(properties, 'guid')
                             for properties in config.adapters):
            raise Error(Status.USAGE, 'the nodes cannot share one guid')
        self.config, self.ipoib = config, ipoib
        self.nodes = range(1, nodes + 1)
        self.switches = range(1, switches + 1)
        self.assigned = dict(zip(self.nodes, assign(config, nodes)))
        self.linux_nodes = [number for number, node in self.assigned.items()
                            if node.config.kernel is not None]

    def is_first_of_its_kind(self, number: int) -> bool:
        """Whether no earlier node has the same card and kernel."""
        kinds = [(node.config.card, node.config.kernel)
                 for node in self.assigned.values()]
        return kinds.index(kinds[number - 1]) == number - 1

    def _qmp_socket(self, name: str) -> Path | str | None:
        socket = self.config.qmp_socket
        return sibling(socket, name) if socket and name != 'node1' else socket

    def _out(self, name: str) -> Path | None:
        return None if self.config.out is None else Path(self.config.out, name)

    def _adapters(self, node: int) -> Sequence[str]:
        adapters, config = [], self.assigned[node].config
        for index, properties in enumerate(config.adapters):
            ours = {'guid': hex(self.config.guid_prefix << 32 | node << 16
                                | index << 8)}
            if index == 0:
                ours |= {'netdev': 'cable', 'sm': 'off'}
            adapters.append(with_defaults(properties, ours))
        return adapters

    def node(self, number: int, folder: Path) -> Config:
        """A node's Config.  The cables are unix sockets in `folder`."""
        config = self.assigned[number].config
        if config.kernel is not None and self.ipoib:
            # Debian's udhcpc cannot broadcast on IPoIB.
            leased = (config.gateway and len(self.nodes) == 1
                      and config.card == EHCA.name)
            mixed = len({self.assigned[other].config.card
                         for other in self.linux_nodes}) > 1
            config = dataclasses.replace(config, interface=network.Interface(
                mode=self.ipoib, node=None if leased else number,
                routed=config.gateway,
                connected_mtu=network.EHCA_CONNECTED_MTU if mixed else None))
        if not self.switches:
            return config
        if config.kernel is None:
            config = dataclasses.replace(config, append=[
                f'node={number}', f'nodes={len(self.nodes)}',
                *([_WAIT_FOR_LINUX] if self.linux_nodes else [])])
        return dataclasses.replace(
            config, adapters=self._adapters(number), gateway=False,
            sm='none' if config.sm == 'none' else 'builtin', fabric=None,
            partitions=None, opensm_args=(), opensm_log=None, pkeys=(),
            faults=config.faults if number == 1 else (),
            disks=config.disks if [number] == self.linux_nodes[:1] else (),
            out=self._out(f'node{number}'),
            gdb_socket=config.gdb_socket if number == 1 else None,
            capture=None, qmp_socket=self._qmp_socket(f'node{number}'),
            qemu_args=[*_netdev('cable', folder / f'node{number}', False),
                       *config.qemu_args])

    def switch(self, number: int, folder: Path, run: int = 1) -> Config:
        """A switch's Config.  `run` counts its starts, to name captures."""
        name, first = f'switch{number}', number == 1
        cables = [f'node{node}'
                  for node in self.nodes[number - 1::len(self.switches)]]
        cables += ([f'switch{other}' for other in self.switches[1:]]
                   if first else [name])
        config = self.config
        gateway = first and config.gateway
        fabric = config.fabric if first else None
        ports = len(cables) + gateway + bool(fabric)
        managed = first and config.sm == 'builtin'

        device = (f'ib-switch,id={name},ports={ports},'
                  f'guid={_SWITCH_GUID | number << 8:#x},'
                  f"managed={'on' if managed else 'off'}")
        if managed and config.pkeys:
            device += f',pkeys={_pkeys(config)}'
        if capture := config.capture:
            if not first:
                capture = sibling(capture, name)
            if run > 1:
                capture = sibling(capture, f'run{run}')
            device += f',capture={escape(capture)}'

        args = ['-device', device]
        for cable in cables:
            args += [*_netdev(cable, folder / cable, cable != name),
                     '-device', f'ib-link,switch={name},netdev={cable}']
        if gateway:
            args += network.gateway_options(name)
        if fabric:
            args += umad.device_options(fabric, name)
        switch = Config(
            adapters=(), qemu_args=args, qmp_socket=self._qmp_socket(name),
            hang_timeout=config.hang_timeout, timeline=config.timeline,
            out=self._out(name if run == 1 else f'{name}-run{run}'),
            allow=config.allow, keep_output=config.keep_output)
        return switch if not fabric else dataclasses.replace(
            switch, sm=config.sm, fabric=fabric, partitions=config.partitions,
            opensm_args=config.opensm_args, opensm_log=config.opensm_log)
