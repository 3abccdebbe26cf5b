"""Two links, driven through the table of transitions by a state machine."""

from collections import deque

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from fairfhe import PeerError
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe._protocol.link import Link, LocalProtocolError, OutOfTurn, Terminated
from fairfhe._protocol.questions import ScoreQuestion, Workload
from fairfhe._protocol.transitions import TRANSITIONS, Party, State, legal, sender_of
from fairfhe._protocol.vectors import ColumnSet

PARTS = {"parts": (b"ciphertext",)}
FIELDS = {
    m.Proposal: {"kind": "audit", "method": "linear_at_comp", "backend": "clear", "library": "", "refresh": "none"},
    m.Terms: {"rows": 9, "names": ("a",), "sources": (0,)},
    m.KeyPiece: {"name": "rotation", "data": b"", "last": True},
    m.Round: {"permitted": (0,), "sensitive": ((1,),)},
    m.Selection: {"columns": (0,)},
    m.Point: PARTS | {"wide": False},
    m.Farewell: {"cpu_seconds": 0.0},
    m.Failure: {"reason": "it is tired"},
    m.Inquiry: {"scenario": b"{}"},
    m.LevelsWanted: {"column": "product", "min_cell": 11},
    m.LevelCounts: {"rows": {"Car": 40}, "total": 45, "floor": 11},
    m.Declined: {"reason": "it is tired of this one"},
    m.Roster: {"rows": 1, "salt": "0" * 16},
    m.HashedIds: {"data": bytes(8)},
    m.BlindedByComp: {"data": b"", "last": True},
    m.BlindedByMl: {"data": b""},
    m.BlindedTwice: {"data": b""},
    m.Matched: {
        "rows": (1,),
        "digests": ("",),
        "floor": 11,
        "workload": Workload(features=1, numbers=0, indicators=0, levels=0),
        "noise": 0.0,
        "notes": (),
        "own": None,
    },
    m.SensitiveColumn: PARTS | {"column": 0, "rows": 1},
    m.Ask: {"question": ScoreQuestion(), "columns": {ColumnSet.GROUPS: (0,)}},
    m.Answered: {"facts": None, "shapes": ()},
    m.Lengths: {"values": ()},
    m.FittedBase: {"rows": 1, "coef": (), "score": (), "hessian": (), "meeting": b"", "drifting": ()},
    m.Regression: {"columns": 2, "disjoint": True, "probe": b"", "hessian": "none"},
    m.Sandwich: {"score": ScoreQuestion(), "logistic": False, "coef": (b"x", b"x"), "mix": (b"x",)},
    m.WhitenedBase: {"rows": 1, "terms": 1, "curvature": 0.2},
    m.Shift: {"series": 0, "hessian": "none", "coef": b""},
}
KINDS = list(m.TYPES.values())
ENDINGS = (m.Terminate, m.Failure)


def example(kind):
    return kind(**FIELDS.get(kind, PARTS if issubclass(kind, m.Batch) else {}))


class Pipe:
    def __init__(self, inbox, outbox):
        self.inbox, self.send, self.receive = inbox, outbox.append, inbox.popleft

    def has_frame(self):
        return bool(self.inbox)


def other(party):
    return Party.ML if party is Party.COMP else Party.COMP


class Conversation(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.inbox = {party: deque() for party in Party}
        self.links = {party: Link(Pipe(self.inbox[party], self.inbox[other(party)]), party) for party in Party}
        self.frames_to = dict.fromkeys(Party, 0)
        self.state = State.IDLE

    def say(self, kind):
        sender = sender_of(kind)
        self.links[sender].send(example(kind))
        self.frames_to[other(sender)] += 1
        self.state = TRANSITIONS[self.state][kind]
        return self.links[other(sender)]

    @precondition(lambda self: set(TRANSITIONS[self.state]) - set(ENDINGS))
    @rule(data=st.data(), count=st.integers(1, 12))
    def legal_messages_arrive(self, data, count):
        for _ in range(count):
            if kinds := [kind for kind in TRANSITIONS[self.state] if kind not in ENDINGS]:
                kind = data.draw(st.sampled_from(kinds))
                if kind is m.Declined:
                    with pytest.raises(frames.FailedOnce):
                        self.say(kind).next_message()
                else:
                    assert self.say(kind).next_message() == example(kind)

    @precondition(lambda self: m.Terminate in TRANSITIONS[self.state] and sum(self.frames_to.values()) > 30)
    @rule(kind=st.sampled_from(ENDINGS))
    def an_ending_is_raised(self, kind):
        with pytest.raises(PeerError) as raised:
            self.say(kind).next_message()
        assert raised.type is (Terminated if kind is m.Terminate else PeerError)

    @rule(party=st.sampled_from(Party), data=st.data())
    def our_own_slip_is_never_sent(self, party, data):
        kind = data.draw(st.sampled_from([kind for kind in KINDS if kind not in legal(self.state, party)]))
        with pytest.raises(
            LocalProtocolError, match=f"{party.value} may not send {kind.__name__} in .*{self.state.name}"
        ):
            self.links[party].send(example(kind))

    @rule(party=st.sampled_from(Party), data=st.data())
    def the_other_partys_slip_is_refused(self, party, data):
        kind = data.draw(st.sampled_from([kind for kind in KINDS if kind not in legal(self.state, party)]))
        receiver = other(party)
        self.inbox[receiver].append(frames.encode(example(kind), self.frames_to[receiver]))
        self.frames_to[receiver] += 1
        self.links[party]._sent += 1
        with pytest.raises(OutOfTurn, match=f"{party.value} sent {kind.__name__} out of turn, in .*{self.state.name}"):
            self.links[receiver].next_message()

    @invariant()
    def both_parties_agree(self):
        assert [link.state for link in self.links.values()] == [self.state] * 2
        assert not any(self.inbox.values())


TestConversation = Conversation.TestCase
TestConversation.settings = settings(max_examples=40, stateful_step_count=25)


def test_every_state_and_message_is_reachable():
    reached, kinds = {State.IDLE}, set()
    for _ in State:
        kinds |= {kind for state in reached for kind in TRANSITIONS[state]}
        reached |= {after for state in reached for after in TRANSITIONS[state].values()}
    assert reached == set(State)
    assert kinds == set(KINDS)


@pytest.mark.parametrize(
    ("before", "kind"),
    [
        ([], m.Rows),
        ([m.Proposal], m.Terms),
        ([m.Proposal, m.Ready, m.Terms, m.KeyPiece], m.Round),
        ([m.Proposal, m.Ready, m.Terms, m.Rows, m.Round], m.Exhausted),
        ([m.Proposal, m.Ready, m.Terms, m.Rows, m.Round, m.Selection], m.Curvature),
        ([m.Proposal, m.Ready, m.Terms, m.Rows, m.Round, m.Selection], m.Sums),
        ([m.Proposal, m.Ready, m.Terms, m.Rows, m.Round, m.Selection, m.Train], m.Fitted),
        ([m.Proposal, m.Terminate], m.Proposal),
    ],
)
def test_orders_that_must_never_be_legal(before, kind):
    state = State.IDLE
    for earlier in before:
        state = TRANSITIONS[state][earlier]
    assert kind not in TRANSITIONS[state]
