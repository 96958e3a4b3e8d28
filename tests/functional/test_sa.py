# SPDX-License-Identifier: GPL-2.0-or-later
"""The built-in subnet administrator answers as OpenSM does.

Two equal subnets, one under each manager, get the same requests.  Every field
of the responses must be equal, apart from the differences in KEPT.
"""

import contextlib
import dataclasses
import itertools
import random
import re
from collections.abc import Callable

import pytest

from sa_client import (CLIENTS, DELETE, GET, GET_TABLE, HOST, INFORM, MEMBER,
                       OPENSM_KEY, PATH, PORTS, PREFIX, SECONDS, SERVICE, SET,
                       SWITCHES, Request, Subnet)
from support import CHECKOUT, named

SEEDS = 1, 2, 3, 4
REQUESTS = 6000

INVALID, NO_RECORDS, TOO_MANY, BAD_GID, TOO_FEW = range(0x200, 0x700, 0x100)
ABOVE, BELOW, EXACTLY, BEST = range(4)
LIMITS = 'MTU', 'Rate', 'Lifetime'
FULL, NON_MEMBER, SEND_ONLY, SEND_ONLY_FULL = 1, 2, 4, 8
ANY_FULL = FULL | SEND_ONLY_FULL
TO_JOIN = {'MGID', 'PortGID', 'JoinState'}
TO_CREATE = {'Q_Key', 'TClass', 'P_Key', 'SL', 'FlowLabel'}

RATE_10, RATE_20, RATE_120, RATE_14 = 3, 6, 10, 11
# The rate codes, slowest first.  Those above RATE_120 came after QDR.
RATES = [2, 5, 3, 11, 6, 4, 15, 19, 7, 8, 20, 12, 9, 10, 16, 13, 14, 17, 18,
         21, 22]
A, B, *_ = CLIENTS

BROADCAST = 0xff12401bffff0000_00000000ffffffff
GROUP = 0xff12 << 112 | 1
OTHER_SUBNET = 0xfec0 << 112
# ib-umad passes on this many records of OpenSM's tables.
TABLE_LIMIT = 3


def lid(guid):
    return f'LID of {guid:#x}'


def is_ipoib(mgid):
    return mgid >> 96 & 0xffff in (0x401b, 0x601b)


@dataclasses.dataclass
class Group:
    record: dict
    creator: Request
    states: dict = dataclasses.field(default_factory=dict)  # by PortGID
    proxied: set = dataclasses.field(default_factory=set)


def record_key(record):
    return [str(record.get(name))
            for name in ('MGID', 'PortGID', 'SGID', 'DGID')]


def differences(ours, theirs):
    """The pair of values of each field in which two responses differ.

    Where the statuses or the numbers of records differ, only that is reported.
    """
    (header, records), (their_header, their_records) = ours, theirs
    if len(their_records) == TABLE_LIMIT < len(records):
        passed_on = list(map(record_key, their_records))
        records = [one for one in records if record_key(one) in passed_on]
    if header['Status'] != their_header['Status']:
        return {'Status': (header['Status'], their_header['Status'])}
    if len(records) != len(their_records):
        return {'Records': (len(records), len(their_records))}
    return {name: (one.get(name), other.get(name))
            for one, other in [(header, their_header),
                               *zip(sorted(records, key=record_key),
                                    sorted(their_records, key=record_key))]
            for name in one | other if one.get(name) != other.get(name)}


class Twins:
    """The two subnets, and the groups that the built-in one has reported."""

    def __init__(self, cleanup):
        self.subnets = [Subnet(cleanup, opensm) for opensm in (False, True)]
        self.numbers = itertools.count()
        # The MTU and rate of each port, by its GID
        self.links = {}
        for subnet in self.subnets:
            for guid in PORTS:
                gid = PREFIX | guid
                _, (record,) = subnet.ask(path(SGID=gid, DGID=gid))
                self.links[gid] = {name: record[name] for name in LIMITS[:2]}
                subnet.bind('LID', record['SLID'], lid(guid))
            for guid, client in subnet.clients.items():
                assert subnet.values[lid(guid)] == client.lid
            _, (record,) = subnet.ask(query(MGID=BROADCAST))
            subnet.bind('LID', record['MLID'], 'broadcast MLID')
        self.groups = {BROADCAST: Group(subnet.with_symbols(record), join())}

    def creates(self, request):
        return request.method == SET and request['MGID'] not in self.groups

    def ask(self, request):
        """The built-in administrator's response, and how OpenSM's differs."""
        number, responses = next(self.numbers), []
        for subnet in self.subnets:
            header, records = subnet.ask(request)
            if header['Status'] == 0 and self.creates(request):
                self.bind_choices(subnet, request, records[0], number)
            responses.append((header, list(map(subnet.with_symbols, records))))
        header, records = responses[0]
        if not header['Status'] and request.method in (SET, DELETE):
            self.note_change(request, records[0])
        return responses[0], differences(*responses)

    @staticmethod
    def bind_choices(subnet, request, record, number):
        assert 0xc000 <= record['MLID'] < 0xffff
        if record['MLID'] != request['MLID'] or not request.has('MLID'):
            subnet.bind('LID', record['MLID'], f'MLID {number}')
        if not request['MGID']:
            # Only the last 48 bits are the administrator's choice.
            subnet.bind('MGID', record['MGID'],
                        f'MGID {record["MGID"] >> 48:x}:{number}')

    def note_change(self, request, record):
        mgid, gid = record['MGID'], record['PortGID']
        group = self.groups.setdefault(mgid, Group(record, request))
        if gid not in group.states and gid != PREFIX | request.client:
            group.proxied.add(gid)
        group.states[gid] = record['JoinState']
        if not record['JoinState']:
            del group.states[gid]
            group.proxied.discard(gid)
        if mgid != BROADCAST and not any(state & ANY_FULL
                                         for state in group.states.values()):
            del self.groups[mgid]
            for subnet in self.subnets:
                subnet.unbind('LID', group.record['MLID'])
                subnet.unbind('MGID', mgid)


@pytest.fixture
def twins(cleanup):
    return Twins(cleanup)


def make(layout, method, values, client=A, header=None, without=()):
    """A request whose mask has all of `values` that are not in `without`."""
    return Request(client, method, layout, values, set(values) - set(without),
                   header or {})


def path(method=GET, without=(), **values):
    return make(PATH, method, {'SGID': PREFIX | A, 'DGID': PREFIX | B,
                               **values}, without=without)


def query(header=None, **values):
    return make(MEMBER, GET, {'MGID': GROUP, **values}, header=header)


def join(state=FULL, client=A, method=SET, without=(), **values):
    return make(MEMBER, method, {'MGID': GROUP, 'PortGID': PREFIX | client,
                                 'JoinState': state, **values},
                client, without=without)


def leave(state, **values):
    return join(state, method=DELETE, **values)


def create(state=FULL, without=(), **values):
    return join(state, without=without, **{
        **dict.fromkeys(TO_CREATE, 0), 'P_Key': 0xffff, 'Scope': 2,
        'Lifetime': 18, **values})


# Conditions under which the administrators differ.  Each takes the request and
# the Twins.

def selector(r, limit):
    name = f'{limit}Selector'
    return r[name] if r.has(name, limit) else BEST


def rank(rate):
    """OpenSM takes a code that it does not know as the slowest."""
    return RATES.index(rate) if rate in RATES else -1


def excludes(r, limit, value):
    """Whether the request's selector rejects `value`, whatever the mask."""
    have, given = value, r[limit]
    if limit == 'Rate':
        have, given = rank(have), rank(given)
    return not [have > given, have < given, have == given,
                True][r[f'{limit}Selector']]


def is_query(r):
    return r.layout is MEMBER and r.method in (GET, GET_TABLE)


def groups_of(r, t):
    """The groups that a join or a query could be about."""
    if r.layout is not MEMBER or r.method == DELETE:
        return []
    return [group for mgid, group in t.groups.items()
            if mgid == r['MGID'] or is_query(r) and not r.has('MGID')]


def link_of(r, t):
    return t.links.get(r['PortGID'], t.links[PREFIX | A])


def joins_with_wrong(name):
    return lambda r, t: r.method == SET and r.has(name) and any(
        r[name] != group.record[name] for group in groups_of(r, t))


def excludes_lifetime(r, t):
    return selector(r, 'Lifetime') != BEST and any(
        excludes(r, 'Lifetime', group.record['Lifetime'])
        for group in groups_of(r, t))


def excludes_by_selector_alone(r, t):
    records = ([link_of(r, t)] if t.creates(r) else
               [group.record for group in groups_of(r, t)])
    return any(r.has(f'{limit}Selector') and not r.has(limit)
               and excludes(r, limit, record[limit])
               for limit in ('MTU', 'Rate') for record in records)


def creates_with_inexact_lifetime(r, t):
    how = selector(r, 'Lifetime')
    return t.creates(r) and (how in (ABOVE, BELOW)
                             or how == BEST and r['Lifetime'] != 18)


def creates_with_other_scope(r, t):
    return t.creates(r) and r['Scope'] != (
        r['MGID'] >> 112 & 15 if r['MGID'] else
        r['Scope'] if r.has('Scope') else 2)


def creates_unlike_broadcast(r, t):
    if not t.creates(r):
        return False
    mgid = r['MGID']
    # The broadcast group of the same scope and partition
    same = 0xf << 112 | 0xffff << 80
    group = t.groups.get(BROADCAST & ~same | mgid & same)
    return group and is_ipoib(mgid) and any(
        r.has(name) and (r[name] != group.record[name] if name != 'P_Key' else
                         r[name] == group.record[name] == 0x7fff)
        for name in (*TO_CREATE, 'HopLimit'))


def asks_for_rate_after_qdr(r):
    """Whether the rate just below the request's limit came after QDR."""
    return (selector(r, 'Rate') == BELOW and rank(r['Rate']) > 0
            and RATES[rank(r['Rate']) - 1] > RATE_120)


def asks_for_state_of_no_port(r, t):
    return (is_query(r) and not r.key and r.has('JoinState')
            and not r.has('PortGID')
            and any(r['JoinState'] != group.creator['JoinState']
                    for group in groups_of(r, t)))


def involves_proxy_join(r, t):
    return r.layout is MEMBER and (
        r['ProxyJoin'] or r.method == SET and r['PortGID'] != PREFIX | r.client
        or any(group.proxied or group.creator['ProxyJoin']
               for group in groups_of(r, t)))


def leave_of_last_full_member(condition):
    """condition() takes the request, the states before and after, and the
    other members' states, none of which is full."""
    def applies(r, t):
        if r.method != DELETE or r['MGID'] not in t.groups:
            return False
        others = dict(t.groups[r['MGID']].states)
        before = others.pop(r['PortGID'], 0)
        return (r['JoinState'] and not r['JoinState'] & ~before
                and not any(state & ANY_FULL for state in others.values())
                and condition(r, before, before & ~r['JoinState'], others))
    return applies


def named_ends(r):
    return sum(r.has(f'{end}GID') or r.has(f'{end}LID') for end in 'SD')


def has_foreign_gid(r, *names):
    return any(r.has(name) and r[name] >> 64 << 64 == OTHER_SUBNET
               for name in names)


@dataclasses.dataclass
class Kept:
    """A difference, whose name docs/specs/management.rst explains.

    The last request of `example` must show exactly `shown`, the built-in
    administrator's values and OpenSM's.  A sequence compares a request to
    which the difference `applies` in all but `fields`.  If there are none, it
    omits the request, whose response or effect would differ as a whole.
    """

    applies: Callable
    example: list
    shown: dict
    fields: tuple = ()


def repeated_in_path(name):
    return Kept(lambda r, t: r.layout is PATH and r.has(name) and r[name],
                [path(**{'ServiceHigh': 0, 'ServiceLow': 0, name: 7})],
                {name: (7, 0)}, (name,))


KEPT = {
    'join-mlid': Kept(
        joins_with_wrong('MLID'), [create(), join(MLID=0xc200)],
        {'Status': (INVALID, 0)}),
    'join-scope': Kept(
        joins_with_wrong('Scope'), [create(), join(Scope=5)],
        {'Status': (INVALID, 0)}),
    'group-lifetime': Kept(
        excludes_lifetime,
        [create(), query(LifetimeSelector=EXACTLY, Lifetime=9)],
        {'Status': (NO_RECORDS, 0)}),
    'selector-alone': Kept(
        excludes_by_selector_alone, [create(), join(MTUSelector=EXACTLY)],
        {'Status': (0, INVALID)}),
    'new-lifetime': Kept(
        creates_with_inexact_lifetime,
        [create(LifetimeSelector=BELOW, Lifetime=9)], {'Lifetime': (8, 9)}),
    'new-scope': Kept(
        creates_with_other_scope, [create(Scope=0, without=['Scope'])],
        {'Scope': (2, 0)}),
    'new-hop-limit': Kept(
        lambda r, t: t.creates(r) and r['HopLimit'] and not r.has('HopLimit'),
        [create(HopLimit=7, without=['HopLimit'])], {'HopLimit': (0, 7)}),
    'new-mlid': Kept(
        lambda r, t: (t.creates(r) and r['MLID'] == 0xc200
                      and not r.has('MLID')),
        [create(MLID=0xc200, without=['MLID']), query(MLID=0xc200)],
        {'Status': (NO_RECORDS, 0)}),
    'new-ipoib-settings': Kept(
        creates_unlike_broadcast, [create(MGID=BROADCAST - 1, Q_Key=1)],
        {'Status': (0, INVALID)}),
    'new-rate': Kept(
        lambda r, t: (t.creates(r) and asks_for_rate_after_qdr(r)
                      and excludes(r, 'Rate', link_of(r, t)['Rate'])),
        [create(RateSelector=BELOW, Rate=RATE_20)],
        {'Rate': (RATE_10, RATE_14)}),
    'proxy-bit': Kept(
        involves_proxy_join, [create(PortGID=PREFIX | B)],
        {'ProxyJoin': (1, 0)}, ('ProxyJoin', 'Padding')),
    'query-state': Kept(
        asks_for_state_of_no_port, [create(), query(JoinState=NON_MEMBER)],
        {'Status': (0, NO_RECORDS)}),
    'query-prefix': Kept(
        lambda r, t: is_query(r) and has_foreign_gid(r, 'PortGID'),
        [create(), query(PortGID=OTHER_SUBNET | A)],
        {'Status': (NO_RECORDS, 0)}),
    'sm-key': Kept(
        lambda r, t: r.key not in (0, OPENSM_KEY),
        [create(), query({'SM_Key': 2})], {'Status': (0, None)}),
    'leave-broadcast': Kept(
        leave_of_last_full_member(
            lambda r, before, after, others: r['MGID'] == BROADCAST
            and not after & ANY_FULL
            and (after or before & ANY_FULL and others)),
        [join(MGID=BROADCAST), join(NON_MEMBER, B, MGID=BROADCAST),
         leave(FULL, MGID=BROADCAST),
         query(MGID=BROADCAST, PortGID=PREFIX | B)],
        {'Status': (0, NO_RECORDS)}),
    'leave-to-8': Kept(
        leave_of_last_full_member(
            lambda r, before, after, others:
            before & FULL and after & ANY_FULL == SEND_ONLY_FULL),
        [create(ANY_FULL), leave(FULL)], {'JoinState': (SEND_ONLY_FULL, 0)}),
    'leave-from-8': Kept(
        leave_of_last_full_member(
            lambda r, before, after, others: after and not after & ANY_FULL
            and before & ANY_FULL == SEND_ONLY_FULL),
        [create(SEND_ONLY_FULL | SEND_ONLY), leave(SEND_ONLY_FULL)],
        {'JoinState': (0, SEND_ONLY)}, ('JoinState',)),
    **{f'path-repeats/{name}': repeated_in_path(name)
       for name in ('ServiceHigh', 'ServiceLow', 'FlowLabel', 'HopLimit',
                    'TClass', 'QoSClass')},
    'path-rate': Kept(
        lambda r, t: r.layout is PATH and asks_for_rate_after_qdr(r),
        [path(RateSelector=BELOW, Rate=RATE_20)],
        {'Rate': (RATE_10, RATE_14)}, ('Rate',)),
    'path-lifetime': Kept(
        lambda r, t: (r.layout is PATH and selector(r, 'Lifetime') == BELOW
                      and r['Lifetime'] == 1),
        [path(LifetimeSelector=BELOW, Lifetime=1)],
        {'Status': (0, NO_RECORDS)}),
    'path-raw': Kept(
        lambda r, t: r.has('Raw') and r['Raw'], [path(Raw=1)],
        {'Status': (NO_RECORDS, 0)}),
    'path-prefix': Kept(
        lambda r, t: has_foreign_gid(r, 'SGID', 'DGID'),
        [path(DGID=OTHER_SUBNET | B)], {'Status': (BAD_GID, NO_RECORDS)}),
    'path-to-group': Kept(
        lambda r, t: r.has('DGID') and r['DGID'] >> 120 == 0xff,
        [path(DGID=BROADCAST, without=['SGID'])], {'Status': (BAD_GID, 0)}),
    'path-one-end': Kept(
        lambda r, t: (r.layout is PATH and r.method == GET
                      and named_ends(r) == 1),
        [path(without=['DGID'])], {'Status': (TOO_MANY, 0)}),
    'path-no-end': Kept(
        lambda r, t: (r.layout is PATH and r.method == GET
                      and not named_ends(r)),
        [path(without=['SGID', 'DGID'])], {'Status': (TOO_FEW, 0)}),
}


@pytest.mark.parametrize('kept', named(KEPT))
def test_kept_difference_occurs(twins, kept):
    applied, found = False, {}
    for request in kept.example:
        assert not found
        applied = applied or kept.applies(request, twins)
        _, found = twins.ask(request)
    assert applied
    assert found == kept.shown


def test_kept_differences_are_documented():
    text = (CHECKOUT / 'docs/specs/management.rst').read_text()
    section = text.split('Differences from OpenSM\n')[1].split('\n---')[0]
    terms = ' '.join(re.findall(r'(?m)^``.*\n  ', section))
    assert (set(re.findall(r'``([\w-]+)``', terms))
            == {name.split('/')[0] for name in KEPT})


def test_services(twins):
    def service(method, without=(), **values):
        return make(SERVICE, method, {'ID': 7, 'GID': PREFIX | A, 'Name': 1,
                                      'P_Key': 0xffff, **values},
                    without=without)

    for status, request in [
            (NO_RECORDS, service(GET)),
            (INVALID, service(SET, without=['GID'])),
            (INVALID, service(SET, P_Key=0x8001)),
            (INVALID, service(SET, GID=PREFIX | 0x99)),
            (0, service(SET, Key=5)), (0, service(SET, ID=8)),
            (0, service(GET, Key=5)), (NO_RECORDS, service(GET, Key=6)),
            (TOO_MANY, service(GET, without=['ID'])),
            (0, service(DELETE)), (NO_RECORDS, service(DELETE))]:
        ours, theirs = (subnet.ask(request) for subnet in twins.subnets)
        assert ours[0]['Status'] == theirs[0]['Status'] == status, request
        assert status or ours[1] == theirs[1], request


def test_reports(twins):
    def inform(subscribe, trap):
        return make(INFORM, SET, {
            'FirstLID': 0xffff, 'Generic': 1, 'Subscribe': subscribe,
            'Type': 0xffff, 'Trap': trap, 'QP': 1, 'Producer': 0xffffff}, B)

    for subnet, master in zip(twins.subnets, (SWITCHES[0], HOST)):
        for status, request in [(INVALID, inform(0, 66)), (0, inform(1, 66)),
                                (0, inform(1, 67)), (INVALID, inform(1, 256)),
                                (0, create()), (0, leave(FULL))]:
            assert subnet.ask(request)[0]['Status'] == status, request
        for trap in 66, 67:
            # OpenSM leaves the other fields uninitialized.
            assert subnet.clients[B].reports.get(timeout=SECONDS).items() >= {
                'Generic': 1, 'Type': 3, 'Producer': 4, 'Trap': trap,
                'IssuerLID': subnet.values[lid(master)], 'GID': GROUP,
                'IssuerGID': PREFIX | master}.items()


MGIDS = [
    0, 0, GROUP, GROUP + 1, 0xff05 << 112 | 1,
    # IPv4 and IPv6, and IPv4 with reserved flags
    BROADCAST - 1, 0xff12601bffff << 80 | 1, 0xff32401bffff << 80 | 1,
    # A broadcast group and another, in a scope and a partition that have none
    *(BROADCAST ^ change ^ last for change in (7 << 112, 0x7ffe << 80)
      for last in (0, 1)),
    # The SA's signature in two scopes, reserved flags, and no multicast GID
    0xff12a01b << 96, 0xff15a01b << 96, 0xff32 << 112, PREFIX | A,
]
GIDS = [*(PREFIX | guid for guid in PORTS), PREFIX | 0x99, OTHER_SUBNET | A]
LIDS = [*map(lid, PORTS), 0, 999, 0xffff]
# What a field can be changed to, if not any value of its width
CHOICES = {
    'PortGID': GIDS, 'SGID': GIDS, 'DGID': [*GIDS, BROADCAST],
    'SLID': LIDS, 'DLID': LIDS, 'MGID': MGIDS,
    'MLID': [0, 999, 0xc200, 'broadcast MLID'],
    'P_Key': [0xffff, 0x7fff, 0x7fff, 0x8001, 0x8000, 0],
    'MTU': [*range(7), 63], 'Rate': [*RATES[:5] * 3, *range(24), 63],
    'Lifetime': [0, 1, 2, 17, 18, 19, 63], 'NumbPath': [0, 1, 127],
}


class Sequence:
    """Requests that are right for the present groups, and then disturbed."""

    def __init__(self, seed, twins):
        self.random = random.Random(seed)
        self.groups, self.links = twins.groups, twins.links

    def chance(self, probability):
        return self.random.random() < probability

    def any_value(self, layout, name):
        if name in CHOICES:
            return self.random.choice(CHOICES[name])
        return self.random.getrandbits(layout.widths[name])

    def new_group(self):
        mgid = self.random.choice(MGIDS)
        values = self.groups[BROADCAST].record | {
            'MGID': mgid, 'MLID': 0, 'Scope': mgid >> 112 & 15 or 2}
        if not is_ipoib(mgid):
            values |= {name: self.any_value(MEMBER, name)
                       for name in ('Q_Key', 'TClass', 'SL', 'FlowLabel')}
        return values

    def member_request(self, client, method):
        group = self.random.choice(list(self.groups.values()))
        is_new = self.chance(1 / len(self.groups) if method == SET else 0.05)
        values = (self.new_group() if is_new else group.record) | {
            'PortGID': PREFIX | client, 'ProxyJoin': 0,
            'JoinState': self.random.randrange(16)}
        if method != SET and group.states and self.chance(0.9):
            gid, state = self.random.choice(list(group.states.items()))
            values['PortGID'] = gid
            if self.chance(0.8):
                values['JoinState'] = state & self.random.choice(
                    [15, values['JoinState']])
            if gid ^ PREFIX in CLIENTS and self.chance(0.9):
                client = gid ^ PREFIX
        elif self.chance(0.1):
            values['PortGID'] = PREFIX | self.random.choice([*CLIENTS, HOST])
        if method in (GET, GET_TABLE):
            mask = set(self.random.choice([[], ['MGID'], TO_JOIN]))
        else:
            mask = TO_JOIN | (TO_CREATE if is_new and self.chance(0.9)
                              else set())
        return Request(client, method, MEMBER, values, mask)

    def path_request(self, client, method):
        values = self.links[PREFIX | client] | {
            'Lifetime': 18, 'P_Key': 0xffff, 'NumbPath': 1, 'Reversible': 1}
        mask = set()
        for end in 'SD':
            guid = self.random.choice(PORTS)
            values |= {f'{end}GID': PREFIX | guid, f'{end}LID': lid(guid)}
            mask.add(end + self.random.choice(['GID', 'LID']))
        return Request(client, method, PATH, values, mask)

    def disturb(self, request):
        layout, values, mask = request.layout, request.values, request.mask
        density = self.random.choice([0, 0.1, 0.3, 0.9])
        mask.update(name for name in layout.components if self.chance(density))
        if layout is PATH and self.chance(0.9) and request.has('ServiceLow'):
            mask.add('ServiceHigh')
        elif self.chance(0.9):
            mask.discard('ServiceHigh')
        for limit in LIMITS:
            values[f'{limit}Selector'] = self.random.choice([EXACTLY, BEST])
            if self.chance(0.15):
                mask.update([limit, f'{limit}Selector'])
                values[f'{limit}Selector'] = self.random.randrange(4)
                values[limit] = self.any_value(layout, limit)
        while self.chance(0.4):
            name = self.random.choice(layout.components)
            values[name] = self.any_value(layout, name)
            if self.chance(0.7):
                mask.add(name)
        if mask and self.chance(0.15):
            mask.remove(self.random.choice(sorted(mask)))

    def request(self):
        build, method = self.random.choice([
            *[(self.member_request, SET), (self.member_request, DELETE)] * 2,
            *itertools.product([self.member_request, self.path_request],
                               [GET, GET_TABLE])])
        request = build(self.random.choice(list(CLIENTS)), method)
        self.disturb(request)
        words = request.layout.size // 8
        request.header = {'SM_Key': self.random.choice([0, 0, OPENSM_KEY]),
                          'AttributeOffset': self.random.choice([0, words])}
        return request


def cases_of(request, header, records):
    """What a compared request has covered."""
    kind = request.layout.attribute, request.method
    accepted = bool(records) and not header['Status']
    yield *kind, 'Status', header['Status']
    yield *kind, 'client', request.client, accepted
    for name in request.layout.components:
        yield *kind, name, request.has(name), accepted
    for limit in LIMITS:
        if request.has(limit, f'{limit}Selector'):
            yield *kind, 'selector', limit, selector(request, limit), accepted
    if request.has('JoinState'):
        yield *kind, 'state', request['JoinState'], accepted
    if request.method == SET and not request['MGID']:
        yield 'zero MGID', accepted
    if request.method in (SET, DELETE):
        yield *kind, 'proxy', request['PortGID'] != PREFIX | request.client, \
            accepted


def required_cases():
    """Each case both accepted and refused, unless it can only be refused."""
    statuses = {
        (MEMBER, SET): [BAD_GID, TOO_FEW],
        (MEMBER, DELETE): [BAD_GID, TOO_FEW],
        (MEMBER, GET): [NO_RECORDS, TOO_MANY], (MEMBER, GET_TABLE): [],
        (PATH, GET): [NO_RECORDS, TOO_FEW], (PATH, GET_TABLE): [TOO_FEW]}
    for (layout, method), refusals in statuses.items():
        kind, changes = (layout.attribute, method), method in (SET, DELETE)
        for status in 0, INVALID, *refusals:
            yield *kind, 'Status', status
        for accepted in False, True:
            yield 'zero MGID', accepted
            for client in CLIENTS:
                yield *kind, 'client', client, accepted
            for name, given in itertools.product(layout.components,
                                                 (False, True)):
                if given or not (accepted and changes and name in TO_JOIN):
                    yield *kind, name, given, accepted
            for limit, how in itertools.product(LIMITS, range(4)):
                yield *kind, 'selector', limit, how, accepted
            if layout is MEMBER:
                for state in range(accepted, 16):
                    yield *kind, 'state', state, accepted
            if changes:
                for proxy in False, True:
                    yield *kind, 'proxy', proxy, accepted


def test_sequences():
    covered = set()
    for seed in SEEDS:
        with contextlib.ExitStack() as cleanup:
            twins = Twins(cleanup)
            sequence = Sequence(seed, twins)
            for number in range(REQUESTS):
                request = sequence.request()
                excused = [kept.fields for kept in KEPT.values()
                           if kept.applies(request, twins)]
                if not all(excused):
                    continue
                response, found = twins.ask(request)
                for name in itertools.chain(*excused):
                    found.pop(name, None)
                assert not found, f'seed {seed}, number {number}: {request}'
                covered.update(cases_of(request, *response))
    assert [case for case in required_cases() if case not in covered] == []
