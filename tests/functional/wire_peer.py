# SPDX-License-Identifier: GPL-2.0-or-later
"""An adapter at the far end of a link, which shares no code with the model."""

import struct
import zlib

PERMISSIVE = 0xffff
SESSION = 77
GUID = 0x1100
WINDOW = 64
NODE_INFO, PORT_INFO = 0x11, 0x15
ACTIVE = 4


def crc16(data):
    crc = 0xffff
    for byte in data:
        for bit in range(8):
            feedback = (crc >> 15 ^ byte >> bit) & 1
            crc = (crc << 1 & 0xffff) ^ (0x100b if feedback else 0)
    return int(f'{crc ^ 0xffff:016b}'[::-1], 2)


def with_crcs(packet):
    """Append the ICRC and the VCRC."""
    if packet[1] & 3 == 3:
        variant = (b'\xff' * 8 + b'\x0f\xff\xff\xff\0\0\0\xff' + bytes(36)
                   + b'\xff')
    else:
        variant = b'\xf0' + bytes(11) + b'\xff'
    masked = bytes(a | b for a, b in zip(packet, variant))
    packet += struct.pack('<I', zlib.crc32(masked + packet[len(masked):]))
    return packet + struct.pack('<H', crc16(packet))


def packet(opcode, headers, payload, *, dlid, slid, qpn, psn=0, gids=None):
    """A whole packet, with zeros for its CRCs."""
    pad = -len(payload) % 4
    body = (struct.pack('>BBHII', opcode, pad << 4, 0xffff, qpn, psn)
            + headers + payload + bytes(pad + 4))
    if gids:
        body = struct.pack('>IHBB', 0x61234567, len(body), 0x1b, 9) + gids \
            + body
    return struct.pack('>BBHHH', 0 if qpn else 0xf0, 3 if gids else 2, dlid,
                       2 + len(body) // 4, slid) + body + bytes(2)


def mad_packet(mad, dlid, slid):
    qpn = 0 if mad[1] in (0x01, 0x81) else 1
    return packet(0x64, struct.pack('>II', qpn * 0x80010000, qpn), mad,
                  dlid=dlid, slid=slid, qpn=qpn)


def records(path, start=24):
    """A capture's packets from this offset.  It must end with a whole one."""
    with open(path, 'rb') as file:
        file.seek(start)
        packets = []
        while header := file.read(32):
            size = struct.unpack_from('=I', header, 8)[0] - 16
            packets.append(file.read(size))
            assert len(packets[-1]) == size
        return packets


class Peer:
    """A port that trains its link and lets the subnet manager activate it.

    width, speed and mtu are the greatest that it has, in PortInfo's codes.
    """

    def __init__(self, connection, guid=GUID, width=2, speed=1, mtu=5):
        self.guid, self.mtu = guid, mtu
        self.widths, self.speeds = 2 * width - 1, 2 * speed - 1
        self.stream = connection.makefile('rwb')
        self.echo = 0
        self.sent, self.limits, self.received = [0, 0], [0, 0], [0, 0]
        self.responses = []
        self.port_info = bytearray(64)
        self.port_info[28:38] = (
            1, self.widths, self.widths, width, self.speeds << 4 | 2, 0x52, 0,
            speed << 4 | self.speeds, mtu << 4, 0x15)
        # With no operational VL, OpenSM would take the link down.
        self.port_info[41:44] = mtu, 0, 0x10

        self.hello()
        while self.port_info[32] & 15 != ACTIVE:
            self.serve()
        self.lid, self.sm_lid = struct.unpack_from('>HH', self.port_info, 16)

    def put(self, kind, body):
        frame = struct.pack('>4sBBHII', b'IBLK', 1, kind, 0, SESSION,
                            self.echo) + body
        self.stream.write(struct.pack('>I', len(frame)) + frame)
        self.stream.flush()

    def hello(self):
        self.put(1, struct.pack('>Q6B3H', self.guid, 1, 2, self.widths,
                                self.speeds, self.mtu, 0, 0, WINDOW, WINDOW))

    def send(self, data):
        lane = int(data[0] >> 4 != 15)
        while self.sent[lane] == self.limits[lane]:
            self.serve()
        self.put(2, struct.pack('>4I2H',
                                self.sent[0], self.received[0] + WINDOW,
                                self.sent[1], self.received[1] + WINDOW,
                                1, len(data)) + data)
        self.sent[lane] += 1

    def serve(self):
        """Read and handle one frame."""
        size, = struct.unpack('>I', self.stream.read(4))
        frame = self.stream.read(size)
        if frame[5] == 1:
            session, = struct.unpack_from('>I', frame, 8)
            if session != self.echo:
                self.echo = session
                self.limits = struct.unpack_from('>HH', frame, 32)
                self.hello()
            return
        self.limits = struct.unpack_from('>4I', frame, 16)[1::2]
        records = frame[32:]
        while records:
            kind, size = struct.unpack_from('>HH', records)
            data, records = records[4:4 + size], records[4 + size:]
            if kind == 1:
                self.received[data[0] >> 4 != 15] += 1
                self.take(bytearray(data[28:-6]))

    def take(self, mad):
        if mad[3] & 0x80:
            self.responses.append(mad)
        elif mad[1] == 0x81:
            self.answer(mad)

    def answer(self, smp):
        attribute, = struct.unpack_from('>H', smp, 16)
        if attribute == NODE_INFO:
            smp[64:104] = struct.pack('>4B3QHHIB3x', 1, 1, 1, 1, self.guid,
                                      self.guid, self.guid + 1, 1, 0, 0, 1)
        elif attribute == PORT_INFO:
            if smp[3] == 2:
                state = smp[96] & 15 or self.port_info[32] & 15
                self.port_info[:] = smp[64:128]
                self.port_info[32:34] = self.speeds << 4 | state, 0x52
            smp[64:128] = self.port_info
        smp[3:5] = 0x81, 0x80
        smp[192 + smp[7]] = 1
        self.send(mad_packet(bytes(smp), PERMISSIVE, PERMISSIVE))

    def ask(self, data):
        """Send a MAD, and wait for the response."""
        self.responses.clear()
        self.send(data)
        while not self.responses:
            self.serve()
        return self.responses[0]
