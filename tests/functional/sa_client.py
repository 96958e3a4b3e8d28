# SPDX-License-Identifier: GPL-2.0-or-later
"""Clients of a subnet administrator, on a subnet under either manager."""

import dataclasses
import itertools
import queue
import secrets
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from ehca import Config, paths
from ehca.fabric import umad
from ehca.fabric.opensm import OpenSM
from support import eventually
from wire_peer import Peer, mad_packet

GET, SET, REPORT, GET_TABLE, DELETE = 0x01, 0x02, 0x06, 0x12, 0x15
OPENSM_KEY = 1
PREFIX = 0xfe80 << 112
SECONDS = 30

# The GUIDs of the clients' ports, with their links' widths, speeds and MTUs
CLIENTS = {0x1101: (2, 2, 5), 0x1201: (2, 2, 5), 0x1301: (2, 1, 4),
           0x1401: (1, 1, 3)}
SWITCHES = [0xf100, 0xf200]
HOST = 0xf301
PORTS = [*CLIENTS, *SWITCHES, HOST]


class Layout:
    """Fields and their widths in bits.  Field n is bit n of the mask."""

    def __init__(self, attribute=None, **widths):
        self.attribute, self.widths = attribute, widths
        self.size = sum(widths.values()) // 8
        self.components = [name for name in widths if name != 'Padding']

    def pack(self, values):
        number = 0
        for name, width in self.widths.items():
            number = number << width | values.get(name, 0)
        return number.to_bytes(self.size, 'big')

    def unpack(self, data):
        number, values = int.from_bytes(data[:self.size], 'big'), {}
        for name, width in reversed(self.widths.items()):
            number, values[name] = divmod(number, 1 << width)
        return values


HEADER = Layout(
    BaseVersion=8, Class=8, ClassVersion=8, Method=8, Status=16,
    ClassSpecific=16, TID=64, Attribute=16, Reserved1=16, Modifier=32,
    RMPPStart=23, RMPPActive=1, RMPPEnd=72, SM_Key=64, AttributeOffset=16,
    Reserved2=16, ComponentMask=64)
MEMBER = Layout(
    0x38, MGID=128, PortGID=128, Q_Key=32, MLID=16, MTUSelector=2, MTU=6,
    TClass=8, P_Key=16, RateSelector=2, Rate=6, LifetimeSelector=2, Lifetime=6,
    SL=4, FlowLabel=20, HopLimit=8, Scope=4, JoinState=4, ProxyJoin=1,
    Padding=55)
PATH = Layout(
    0x35, ServiceHigh=8, ServiceLow=56, DGID=128, SGID=128, DLID=16, SLID=16,
    Raw=1, Reserved=3, FlowLabel=20, HopLimit=8, TClass=8, Reversible=1,
    NumbPath=7, P_Key=16, QoSClass=12, SL=4, MTUSelector=2, MTU=6,
    RateSelector=2, Rate=6, LifetimeSelector=2, Lifetime=6, Preference=8,
    Padding=48)

SERVICE = Layout(
    0x31, ID=64, GID=128, P_Key=16, Reserved=16, Lease=32, Key=128, Name=512,
    Padding=384)
INFORM = Layout(
    0x03, GID=128, FirstLID=16, LastLID=16, Reserved1=16, Generic=8,
    Subscribe=8, Type=16, Trap=16, QP=24, Reserved2=3, ResponseTime=5,
    Reserved3=8, Producer=24)
NOTICE = Layout(
    0x02, Generic=1, Type=7, Producer=24, Trap=16, IssuerLID=16, Toggle=16,
    Reserved=48, GID=128, Padding=256, IssuerGID=128)

# The fields whose values an administrator may choose, by the kind of value
CHOSEN = {'DLID': 'LID', 'SLID': 'LID', 'MLID': 'LID', 'MGID': 'MGID'}


@dataclasses.dataclass
class Request:
    """A field of CHOSEN can have a symbol, which is a str, as its value."""

    client: int
    method: int
    layout: Layout
    values: dict
    mask: set
    header: dict = dataclasses.field(default_factory=dict)

    def __getitem__(self, name):
        return self.values.get(name, 0)

    def __str__(self):
        """Fields that are not in the mask are in parentheses."""
        fields = ' '.join(
            ('{}={}' if self.has(name) else '({}={})').format(
                name, value if isinstance(value, str) else hex(value))
            for name in self.layout.components for value in [self[name]])
        return (f'method {self.method:#x} from {self.client:#x}, '
                f'{self.header}: {fields}')

    def has(self, *names):
        return self.mask.issuperset(names)

    @property
    def key(self):
        return self.header.get('SM_Key', 0)


class Client(Peer):
    """A port whose own thread goes on answering the manager."""

    def __init__(self, connection, port_guid):
        self.lock, self.inbox = threading.Lock(), queue.SimpleQueue()
        self.reports = queue.SimpleQueue()
        super().__init__(connection, port_guid - 1, *CLIENTS[port_guid])

    def send(self, data):
        with self.lock:
            super().send(data)

    def take(self, mad):
        if mad[3] & 0x80:
            self.inbox.put(bytes(mad))
        elif mad[3] == REPORT:
            self.reports.put(NOTICE.unpack(mad[HEADER.size:]))
            self.post(bytes([*mad[:3], REPORT | 0x80, *mad[4:]]))
        else:
            super().take(mad)

    def serve_until_closed(self):
        while self.stream.peek(1):
            self.serve()

    def post(self, mad):
        self.send(mad_packet(mad, self.sm_lid, self.lid))

    def call(self, mad):
        """The response's header, and the data of all its segments."""
        self.post(mad)
        first = segment = self.inbox.get(timeout=SECONDS)
        if not first[26] & 1:
            # libumad2sim passes on only this much of a request intact.
            return first, first[HEADER.size:224]
        data = b''
        for number in itertools.count(1):
            data += segment[HEADER.size:]
            if segment[26] & 4:
                break
            self.acknowledge(mad, number)
            segment = self.inbox.get(timeout=SECONDS)
        if number > 1:
            self.acknowledge(mad, number)
        length, = struct.unpack_from('>I', first, 32)
        return first, data[:length - 20 * number]

    def acknowledge(self, mad, number):
        self.post(mad[:24] + struct.pack('>4BII', 1, 2, 1, 0, number,
                                         number + 1) + mad[36:])


class Subnet:
    """Two switches, with the clients and the host's port.

    Symbols stand for the values that the administrator has chosen.  Each has
    one value and each value one symbol, so two subnets that bind the same
    symbols have a bijection between their values.
    """

    def __init__(self, cleanup, opensm):
        self.symbols, self.values = {}, {}
        self.tids = itertools.count(1)
        self.opensm = None
        fabric = f'test-{secrets.token_hex(6)}'
        threads = cleanup.enter_context(ThreadPoolExecutor(len(CLIENTS)))
        cables = self.start_qemu(cleanup, fabric, 'off' if opensm else 'on')
        self.clients = {}
        for guid, cable in zip(CLIENTS, cables):
            threads.submit(self.run_client, cable, guid)
        if opensm:
            eventually(lambda: umad.socket_name(fabric) in umad.bound(), True)
            self.opensm = OpenSM(
                Config(sm='opensm', fabric=fabric, hang_timeout=SECONDS,
                       opensm_args=['--sweep', '0']), lambda: True)
            cleanup.callback(self.opensm.close)
            self.opensm.start()
        eventually(lambda: self.clients.keys(), CLIENTS.keys())

    @staticmethod
    def start_qemu(cleanup, fabric, managed):
        args = [
            '-device', f'ib-switch,id=s0,guid={SWITCHES[0]},managed={managed}',
            '-device', f'ib-switch,id=s1,guid={SWITCHES[1]},managed=off',
            '-device', 'ib-link,switch=s0,peer=s1',
            '-device', f'ib-umad,switch=s0,guid={HOST - 1},'
                       f'socket={umad.socket_name(fabric)}']
        near, far = zip(*(map(cleanup.enter_context, socket.socketpair())
                          for _ in CLIENTS))
        for i, end in enumerate(far):
            args += ['-netdev',
                     f'stream,id=n{i},addr.type=fd,addr.str={end.fileno()}',
                     '-device', f'ib-link,switch=s{i % 2},netdev=n{i}']
        qemu = cleanup.enter_context(subprocess.Popen(
            [paths.QEMU, '-M', 'none', '-nodefaults', '-display', 'none',
             *args], pass_fds=[end.fileno() for end in far]))
        cleanup.callback(qemu.kill)
        for end in far:
            end.close()
        return near

    def run_client(self, cable, guid):
        """Serve one client's port until QEMU ends."""
        client = self.clients[guid] = Client(cable, guid)
        with client.stream:
            client.serve_until_closed()

    def bind(self, kind, value, symbol):
        assert (kind, value) not in self.symbols, f'{value:#x} is in use'
        self.symbols[kind, value], self.values[symbol] = symbol, value

    def unbind(self, kind, symbol):
        if symbol in self.values:
            del self.symbols[kind, self.values.pop(symbol)]

    def with_symbols(self, record):
        return record | {name: self.symbols.get((kind, record[name]),
                                                record[name])
                         for name, kind in CHOSEN.items() if name in record}

    def ask(self, request):
        """The response's header and its records, without symbols."""
        layout, client = request.layout, self.clients[request.client]
        mad = (HEADER.pack({
            'BaseVersion': 1, 'Class': 3, 'ClassVersion': 2,
            'Method': request.method, 'TID': next(self.tids),
            'Attribute': layout.attribute,
            'ComponentMask': sum(1 << layout.components.index(name)
                                 for name in request.mask),
            **request.header,
        }) + layout.pack({name: self.values.get(value, value) for name, value
                          in request.values.items()})).ljust(256, b'\0')
        if self.opensm and request.key not in (0, OPENSM_KEY):
            client.post(mad)
            eventually(lambda: 'SA MAD ignored' in self.opensm.log, True)
            return {'Status': None}, []

        first, data = client.call(mad)
        header = HEADER.unpack(first)
        if header['RMPPActive']:
            # Under OpenSM, ib-umad fills in these fields.
            del header['RMPPStart'], header['RMPPEnd']
        else:
            data, header['Rest'] = data[:layout.size], data[layout.size:]
        assert not len(data) % layout.size
        return header, [layout.unpack(data[at:])
                        for at in range(0, len(data), layout.size)]
