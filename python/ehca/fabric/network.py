# SPDX-License-Identifier: GPL-2.0-or-later
"""The IP network on ib0: its addresses, its gateway and a guest's settings."""

import dataclasses

from ..errors import Error, Status

MODES = ('datagram', 'connected')
DEFAULT_MODE = 'datagram'
_FIRST_LEASE, _DNS, _HOST = 100, 253, 254
_PREFIX_BITS = 24
# In connected mode, ib_ehca's SRQ takes three pages of 4K.  IPoIB offers its
# peers 64K all the same (ipoib_cm_send_rep), so they must keep to this.
EHCA_CONNECTED_MTU = 12272


def address(number: int) -> str:
    return f'10.77.0.{number}'


def gateway_options(switch: str | None) -> list[str]:
    """QEMU's options for a gateway on `switch`; None is the built-in one."""
    return ['-netdev', f'user,id=gw,net={address(0)}/{_PREFIX_BITS},'
                       f'host={address(_HOST)},dns={address(_DNS)},'
                       f'dhcpstart={address(_FIRST_LEASE)}',
            '-device', 'ib-gateway,netdev=gw'
                       + (f',switch={switch}' if switch else '')]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Interface:
    """How a guest sets up ib0.  Without a node number, the guest uses DHCP."""

    mode: str
    node: int | None
    routed: bool = False
    # With None, the most that the guest's own driver allows
    connected_mtu: int | None = None

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise Error(Status.USAGE, f'IPoIB has no mode {self.mode!r}')

    def settings(self) -> str:
        """The text of /etc/ipoib, which the guest's start-ipoib reads."""
        text = f'mode={self.mode}\n'
        if self.connected_mtu:
            text += f'connected_mtu={self.connected_mtu}\n'
        if self.node:
            text += (f'name=node{self.node}\n'
                     f'address={address(self.node)}/{_PREFIX_BITS}\n')
            if self.routed:
                text += f'router={address(_HOST)}\ndns={address(_DNS)}\n'
        return text
