# SPDX-License-Identifier: GPL-2.0-or-later
"""MADs that unit 1 sends to the agents of unit 0, with mad-send."""

import struct
from typing import NamedTuple

from ..case import Run
from . import card

SUBNET, DIRECTED, PERFORMANCE, CONGESTION = 0x01, 0x81, 0x04, 0x21
GET, SET = 1, 2
BAD_VERSION, BAD_METHOD, BAD_ATTRIBUTE, BAD_FIELD = 0x04, 0x08, 0x0c, 0x1c
NODE_DESCRIPTION, NODE_INFO, GUID_INFO, PORT_INFO = 0x10, 0x11, 0x14, 0x15
PKEY_TABLE, SL_TO_VL, VL_ARBITRATION, SM_INFO = 0x16, 0x17, 0x18, 0x20
# Offsets in PortInfo
STATE, PHYSICAL = 32, 33

# The data of all these classes starts at 64.
_HEADER = struct.Struct('>BBBBHxxQHxxIQ32s')
_PERMISSIVE_LID, _DIRECTION = 0xffff, 0x8000
_NO_RESPONSE = 3
# How long a response may take, and how long to wait for one that must not come
_TIMEOUT_MS, _SILENCE_MS = 30_000, 300


class Request(NamedTuple):
    """One of the class DIRECTED has no hops, and is sent by unit 0."""

    attribute: int
    modifier: int = 0
    data: bytes = b''
    method: int = GET
    management_class: int = SUBNET
    version: int = 1
    key: int = 0


class Response(NamedTuple):
    status: int
    data: bytes


def _command(run: Run, request: Request, milliseconds: int) -> str:
    is_local = request.management_class == DIRECTED
    header = _HEADER.pack(
        1, request.management_class, request.version, request.method, 0, 1,
        request.attribute, request.modifier, request.key,
        2 * is_local * _PERMISSIVE_LID.to_bytes(2))
    mad = (header + request.data).rstrip(b'\0')
    unit, lid = (0, _PERMISSIVE_LID) if is_local else (1, card.lid(run, 0))
    return (f'mad-send {card.device(run, unit)} {lid} {milliseconds} '
            f'{mad.hex()}')


def send(run: Run, request: Request) -> Response:
    mad = bytes.fromhex(run.sh(_command(run, request, _TIMEOUT_MS)))
    return Response(_HEADER.unpack_from(mad)[4] & ~_DIRECTION,
                    mad[_HEADER.size:])


def ask(run: Run, request: Request, status: int = 0) -> bytes:
    """The data of a response that must have this status."""
    response = send(run, request)
    run.equal(f'the status for {request}', response.status, status)
    return response.data


def is_answered(run: Run, request: Request, milliseconds: int) -> bool:
    result = run.guest.run(_command(run, request, milliseconds), run.timeout)
    run.check(result.status in (0, _NO_RESPONSE), result.stderr.strip())
    return not result.status


def expect_silence(run: Run, request: Request) -> None:
    run.check(not is_answered(run, request, _SILENCE_MS),
              f'{request} is answered')


def check_wire(run: Run) -> None:
    """A request and its response must pass between the cards."""
    guid = ask(run, Request(NODE_INFO))[12:20]
    run.equal("NodeInfo's GUID", guid.hex(), f"{card.model(run)['guid']:016x}")


def set_port_info(run: Run, changes: dict[int, bytes], status: int = 0,
                  key: int = 0, management_class: int = SUBNET) -> bytes:
    """Change the bytes at some offsets, and no state unless they say so."""
    get = Request(PORT_INFO, 1, management_class=management_class, key=key)
    data = bytearray(ask(run, get)[:64])
    data[STATE] &= 0xf0
    data[PHYSICAL] &= 0x0f
    for offset, new in changes.items():
        data[offset:offset + len(new)] = new
    return ask(run, get._replace(method=SET, data=bytes(data)), status)
