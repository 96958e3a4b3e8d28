# SPDX-License-Identifier: GPL-2.0-or-later
"""The driver's agents: the SMA, the PMA and the one for congestion control."""

import struct

from ... import upper
from ...case import Defect, Run
from .. import card, mads
from ..card import case, read
from ..known import is_6_12
from ..mads import (BAD_ATTRIBUTE, BAD_FIELD, BAD_METHOD, BAD_VERSION, GET,
                    SET, Request, ask)

# Offsets in PortInfo
_MKEY, _LID, _SM_LID, _WIDTH, _THRESHOLDS = 0, 16, 18, 29, 53
_PROTECTION, _SPEED, _MTU, _VLS, _MKEY_VIOLATIONS = 34, 35, 36, 43, 44
_SAMPLES_CONTROL, _SAMPLES, _COUNTERS, _SAMPLES_64 = 0x10, 0x11, 0x12, 0x1e
_CONGESTION_COUNTERS = 0xff00
# PortXmitData, PortRcvData, PortXmitPkts and PortRcvPkts
_SAMPLED = 1, 2, 3, 4
_SAMPLE_TAG, _SAMPLE_MICROSECONDS = 0x1234, 3_000_000
# With its headers and its ICRC
_MAD_WORDS = 72
# The offset of SampleStart, and the padding that struct
# ib_pma_portsamplescontrol has before it on a 64-bit machine
_SAMPLE_START, _PADDING = 28, 4

_ENDLESS = Defect('Responses answered', '^the agents answer each other',
                  is_6_12)
_SHIFTED_CONTROL = Defect('Shifted sample control', "^the sample's fields are",
                          is_6_12)
_EMPTY_SAMPLES = Defect('Empty samples', '^the sample is empty', is_6_12)
_SHIFTED_TABLE = Defect('Shifted congestion table',
                        "^the table's last entry is 0,", is_6_12)


def _performance(attribute: int, data: bytes = b'\0\1',
                 method: int = GET) -> Request:
    """The default data selects port 1."""
    return Request(attribute, 0, data, method, mads.PERFORMANCE)


def _diagnostics(run: Run) -> None:
    """Debian's tools ask unit 0 from unit 1, by LID and by directed route."""
    tool = f'-C {card.device(run, 1)}'
    lid, guid = card.lid(run, 0), f"{card.model(run)['guid']:#018x}"
    run.equal("NodeInfo's GUID", card.fields(
        run, f'smpquery {tool} nodeinfo {lid}')['Guid'], guid)
    info = card.fields(run, f'smpquery {tool} portinfo {lid} 1')
    run.equal('PortInfo', [info[name] for name in (
        'Lid', 'LinkState', 'LinkWidthActive', 'NeighborMTU', 'VLCap')],
        [str(lid), 'Active', '4X', '4096', 'VL0'])
    for command, text in [(f'smpquery {tool} pkeys {lid}', '0xffff 0x0000'),
                          (f'smpquery {tool} sl2vl {lid}', '| 0| 0| 0|'),
                          (f'smpquery {tool} nodedesc {lid}', 'Infiniband'),
                          (f'ibnetdiscover {tool}', guid[2:]),
                          (f'ibaddr {tool} {lid}', f'LID start {lid:#x}')]:
        output = run.sh(command)
        run.check(text in output, f'{command} lacks {text!r}:\n{output}')

    def received(options: str = '') -> int:
        return int(card.fields(
            run, f'perfquery {tool} {options} {lid} 1')['PortRcvPkts'])

    for options in '', '-x':
        card.pingpong(run, 'ud-send', count=50)
        run.check((count := received(f'{options} -r')) >= 50,
                  f'{count} packets are counted')
        run.check((count := received(options)) < 50, f'{count} packets stay')


def _tables(run: Run) -> None:
    port = card.port(run)
    guids = ask(run, Request(mads.GUID_INFO))[:8] + bytes(range(1, 9))
    run.equal('GUIDInfo', ask(run, Request(mads.GUID_INFO, 0, guids, SET))[
        :16], guids)
    for keys in (0xffff, 0x8001, 0x0002, 0x8003), (0xffff, 0x8004, 0, 0):
        table = struct.pack('>4H', *keys)
        run.equal('the P_Keys', ask(
            run, Request(mads.PKEY_TABLE, 0, table, SET))[:8], table)
        run.eventually("sysfs' P_Keys",
                       lambda: read(run, f'{port}/pkeys/[0-3]').split(),
                       [f'{key:#06x}' for key in keys])
    ask(run, Request(mads.SL_TO_VL, 0, b'\x00\x0f', SET))
    run.equal("SL 3's VL", read(run, f'{port}/sl2vl/3'), '15')

    info = mads.set_port_info(run, {_THRESHOLDS: b'\x35', _WIDTH: b'\xff',
                                    _SPEED: b'\x0f'})
    run.equal('the thresholds and the widths',
              (info[_THRESHOLDS], info[_WIDTH]), (0x35, 3))
    for code in 4, 5:
        run.equal('the MTU', mads.set_port_info(
            run, {_MTU: bytes([code << 4])})[_MTU] >> 4, code)
    card.pingpong(run, 'rc-send')


def _refusals(run: Run) -> None:
    for request, status in [
            (Request(0x99), BAD_ATTRIBUTE),
            (Request(mads.NODE_INFO, method=SET), BAD_ATTRIBUTE),
            (Request(mads.SM_INFO), BAD_ATTRIBUTE),
            (Request(mads.NODE_INFO, method=0x33), BAD_METHOD),
            (Request(mads.NODE_INFO, 1), BAD_FIELD),
            (Request(mads.NODE_DESCRIPTION, 1), BAD_FIELD),
            (Request(mads.GUID_INFO, 1), BAD_FIELD),
            (Request(mads.GUID_INFO, 1, method=SET), BAD_FIELD),
            (Request(mads.PORT_INFO, 2), BAD_FIELD),
            (Request(mads.PKEY_TABLE, 1), BAD_FIELD),
            (Request(mads.PKEY_TABLE, 1, method=SET), BAD_FIELD),
            # The port has one data VL.
            (Request(mads.VL_ARBITRATION, 1 << 16), BAD_METHOD),
            (Request(mads.VL_ARBITRATION, 1 << 16, method=SET), BAD_METHOD),
            (_performance(0x99), BAD_ATTRIBUTE),
            (_performance(0x99, method=SET), BAD_ATTRIBUTE),
            (_performance(_COUNTERS, method=0x33), BAD_METHOD),
            (_performance(_COUNTERS, b'\0\2'), BAD_FIELD),
            (_performance(_SAMPLES_CONTROL, b'\0\2', SET), BAD_FIELD),
            *((_performance(_CONGESTION_COUNTERS, method=method)._replace(
                modifier=0xff000001), BAD_ATTRIBUTE)
              for method in (GET, SET))]:
        ask(run, request, status)
    for offset, value in [
            (_LID, b'\0\0'), (_SM_LID, b'\xc0\0'), (_WIDTH, b'\x08'),
            (_SPEED, b'\x04'), (_MTU, b'\x70'), (_VLS, b'\x40'),
            (mads.PHYSICAL, b'\x03'), (mads.PHYSICAL, b'\x42'),
            (mads.STATE, b'\x02')]:
        mads.set_port_info(run, {offset: value}, BAD_FIELD)
    mads.check_wire(run)


def _bad_version(run: Run) -> None:
    def sent() -> int:
        return upper.traffic(run.guest, 'sent', 'ud', 'packets')

    request, before = Request(mads.NODE_INFO, version=2), sent()
    if not mads.is_answered(run, request, 3000):
        # That would go on for ever, and slow all else down.
        run.set_link(False)
        run.check(sent() < before + 20, 'the agents answer each other')
        run.set_link(True)
        card.await_port(run)
    ask(run, request, BAD_VERSION)


def _mkey(run: Run) -> None:
    key = 0x1122334455667788
    mads.set_port_info(run, {_MKEY: key.to_bytes(8), _PROTECTION: b'\x80'})
    mads.expect_silence(run, Request(mads.NODE_INFO, key=key + 1))
    info = ask(run, Request(mads.PORT_INFO, 1, key=key))
    run.check(any(info[_MKEY_VIOLATIONS:_MKEY_VIOLATIONS + 2]),
              'no violation of the M_Key is counted')
    mads.set_port_info(run, {_MKEY: bytes(8), _PROTECTION: b'\0'}, key=key)
    card.await_port(run)
    mads.check_wire(run)


def _start_sample(run: Run, offset: int, microseconds: int) -> None:
    ask(run, _performance(
        _SAMPLES_CONTROL, b'\0\1'.ljust(offset, b'\0') + struct.pack(
            '>IIH4H', bool(microseconds), microseconds, _SAMPLE_TAG,
            *_SAMPLED), SET))


def _samples(run: Run) -> None:
    """While the sample runs, the queries of its state are its traffic."""
    def is_done() -> bool:
        return not ask(run, _performance(_SAMPLES))[3] & 3

    offset = _SAMPLE_START
    _start_sample(run, offset + _PADDING, 0)
    if ask(run, _performance(_SAMPLES))[:2] == _SAMPLE_TAG.to_bytes(2):
        run.failures.append(f"the sample's fields are {_PADDING} bytes late")
        offset += _PADDING
    _start_sample(run, offset, _SAMPLE_MICROSECONDS)
    run.eventually('whether the sample is done', is_done, True)
    tag, _, *values = struct.unpack_from(
        '>HH4I', ask(run, _performance(_SAMPLES)))
    run.equal("the sample's tag", tag, _SAMPLE_TAG)
    run.equal('the extended result', list(struct.unpack_from(
        '>8x4Q', ask(run, _performance(_SAMPLES_64)))), values)
    _, words, _, packets = values
    run.check(any(values), 'the sample is empty')
    run.equal('the received words', words, packets * _MAD_WORDS)


def _congestion(run: Run) -> None:
    def request(attribute: int, data: bytes = b'',
                method: int = GET) -> Request:
        return Request(attribute, 0, data, method, mads.CONGESTION, 2)

    run.equal('the blocks of the table', card.fields(
        run, f'ibccquery -C {card.device(run, 1)} CI {card.lid(run, 0)}')[
            'ControlTableCap'], '2')
    run.equal("ClassPortInfo's BaseVersion", ask(run, request(0x01))[0], 1)
    settings = struct.pack('>HH HBBB3x', 1, 1, 100, 2, 3, 4)
    table = struct.pack('>Hxx64H', 63, *range(64))
    for attribute, data in (0x16, settings), (0x17, table):
        ask(run, request(attribute, data, SET))
    run.equal('the settings of SL 0', ask(run, request(0x16))[4:9],
              settings[4:9])
    for name in 'cc_table_bin', 'cc_setting_bin':
        run.check(any(bytes.fromhex(run.sh(
            f'xxd -p {card.port(run)}/CCMgtA/{name}'))), f'{name} is empty')
    ask(run, request(0x99), BAD_ATTRIBUTE)
    stored = ask(run, request(0x17))[:len(table)]
    run.equal('the table', stored[:-1], table[:-1])
    run.equal("the table's last entry", stored[-1], table[-1])


CASES = [
    case('agents/diagnostics', 'smpquery, ibnetdiscover and perfquery',
         _diagnostics),
    case('agents/tables', 'GUIDs, P_Keys, VLs and PortInfo are set', _tables),
    case('agents/refusals', 'bad methods, attributes and fields', _refusals,
         seconds=10),
    case('agents/bad-version', 'an SMP has an unknown version', _bad_version,
         defects=[_ENDLESS]),
    case('agents/mkey', 'an M_Key protects the port', _mkey, any_driver=True),
    case('agents/samples', 'the PMA samples its counters', _samples,
         defects=[_SHIFTED_CONTROL, _EMPTY_SAMPLES]),
    case('agents/congestion', 'the tables for congestion control are set',
         _congestion, {'params': ['cc_table_size=128']},
         defects=[_SHIFTED_TABLE]),
]
