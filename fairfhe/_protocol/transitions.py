"""The one table of what may be said next. Both parties' links hold every message to it, sent or received.

Invariants:

- A type of message has one sender.
- Comp asks and ML answers. ML speaks unasked only to have ciphertexts refreshed, or to fail.
- Where both parties can be sending at once, as in an upload or a refresh, their messages leave the state as it is,
  or are legal before and after it changes. So both reach the same state, whichever message they see first.
- Comp can terminate while ML is still answering. It then reads no further, and does without the Farewell.
- ML declines one of several reviews only while Comp waits for its answer, so no message is then under way to ML.
- The table orders types. How many ciphertexts make an answer follows from the job, and the receiver counts them.
"""

from enum import Enum, auto

from . import messages as m


class Party(Enum):
    COMP = "Comp"
    ML = "ML"


class State(Enum):
    IDLE = auto()
    OFFERED = auto()
    AGREED = auto()
    COUNTING_LEVELS = auto()
    MATCHING = auto()
    MATCHED = auto()
    SENDING_KEYS = auto()
    SENDING_ROWS = auto()
    SENDING_WEIGHTS = auto()
    SENDING_PENALTY = auto()
    SENDING_COLUMNS = auto()
    SELECTING = auto()
    SELECTED = auto()
    SUMMING = auto()
    SUMMED = auto()
    PRECONDITIONING = auto()
    TRAINING = auto()
    TRAINED = auto()
    FITTED = auto()
    ANSWERING = auto()
    ANSWERED = auto()
    FITTING_BASE = auto()
    FITTED_BASE = auto()
    SENDING_DEEP_KEYS = auto()
    REGRESSING = auto()
    SHIFTING = auto()
    SHIFTED = auto()
    SQUARING = auto()
    ENDING = auto()
    CLOSED = auto()


Turns = dict[type[m.Message], State]

_FROM_ML = {
    m.Ready,
    m.LevelCounts,
    m.Declined,
    m.Roster,
    m.HashedIds,
    m.BlindedByMl,
    m.BlindedTwice,
    m.Matched,
    m.Selection,
    m.Sums,
    m.Stepped,
    m.Trained,
    m.Exhausted,
    m.ExhaustedPairs,
    m.Answered,
    m.Lengths,
    m.FittedBase,
    m.WhitenedBase,
    m.Farewell,
    m.Failure,
}

# How a fit can begin. One that needs nothing new from ML ends at once.
_FIT: Turns = {
    m.CrossProducts: State.SUMMING,
    m.Point: State.SUMMING,
    m.Preconditioner: State.PRECONDITIONING,
    m.Train: State.TRAINING,
    m.Fitted: State.FITTED,
}
# What Comp can do with split data whenever no fit is under way.
_SPLIT: Turns = {
    m.SensitiveColumn: State.SENDING_COLUMNS,
    m.ForgetColumns: State.SENDING_COLUMNS,
    m.Ask: State.ANSWERING,
    m.Inquiry: State.MATCHING,  # the next of several reviews
}
_DECLINE: Turns = {m.Declined: State.AGREED}
# How Comp adds its columns to ML's plain fit.
_REGRESS: Turns = {m.DeepKeys: State.SENDING_DEEP_KEYS, m.Regression: State.REGRESSING}
# All that Comp can ask once it has a score's sums. One sensitive feature's turns may follow another's at once.
_ADJUST: Turns = {m.FitBase: State.FITTING_BASE, m.Sandwich: State.SQUARING, **_SPLIT, **_REGRESS}
_REFRESH = (m.Exhausted, m.ExhaustedPairs, m.Refreshed)
_ROUND: Turns = {m.Round: State.SELECTING}

_OPEN: dict[State, Turns] = {
    State.IDLE: {m.Proposal: State.OFFERED},
    State.OFFERED: {m.Ready: State.AGREED},
    State.AGREED: {m.Terms: State.SENDING_KEYS, m.Inquiry: State.MATCHING, m.LevelsWanted: State.COUNTING_LEVELS},
    State.COUNTING_LEVELS: {m.LevelCounts: State.AGREED, **_DECLINE},
    State.MATCHING: {
        **dict.fromkeys((m.Roster, m.HashedIds, m.BlindedByComp, m.BlindedByMl, m.BlindedTwice), State.MATCHING),
        m.Matched: State.MATCHED,
        **_DECLINE,
    },
    State.MATCHED: {m.KeyPiece: State.SENDING_KEYS, **_SPLIT},
    State.SENDING_KEYS: {
        m.KeyPiece: State.SENDING_KEYS,
        m.Ready: State.SENDING_KEYS,
        m.Rows: State.SENDING_ROWS,
        **_SPLIT,
    },
    State.SENDING_ROWS: {
        m.Rows: State.SENDING_ROWS,
        m.Ready: State.SENDING_ROWS,
        m.Weights: State.SENDING_WEIGHTS,
        m.Penalty: State.SENDING_PENALTY,
        **_ROUND,
    },
    State.SENDING_WEIGHTS: {m.Weights: State.SENDING_WEIGHTS, m.Penalty: State.SENDING_PENALTY, **_ROUND},
    State.SENDING_PENALTY: {m.Penalty: State.SENDING_PENALTY, **_ROUND},
    State.SENDING_COLUMNS: {m.Ready: State.SENDING_COLUMNS, **_SPLIT},
    State.SELECTING: {m.Selection: State.SELECTED},
    State.SELECTED: {**_FIT, m.FitBase: State.FITTING_BASE},
    State.SUMMING: {**dict.fromkeys(_REFRESH, State.SUMMING), m.Sums: State.SUMMED},
    State.SUMMED: {m.Sums: State.SUMMED, m.Point: State.SUMMING, m.Curvature: State.SUMMING, m.Fitted: State.FITTED},
    State.PRECONDITIONING: {m.Preconditioner: State.PRECONDITIONING, m.Train: State.TRAINING},
    State.TRAINING: {**dict.fromkeys((*_REFRESH, m.Stepped), State.TRAINING), m.Trained: State.TRAINED},
    State.TRAINED: {
        m.Trained: State.TRAINED,
        m.Continue: State.TRAINING,
        m.Curvature: State.SUMMING,
        m.Fitted: State.FITTED,
    },
    State.FITTED: {**_FIT, **_SPLIT, **_REGRESS, **_ROUND},
    State.ANSWERING: {m.Answered: State.ANSWERED, **_DECLINE},
    State.ANSWERED: {m.Lengths: State.ANSWERED, m.Sums: State.ANSWERED, **_ADJUST, **_ROUND, **_DECLINE},
    State.FITTING_BASE: {m.FittedBase: State.FITTED_BASE, m.WhitenedBase: State.FITTED_BASE, **_DECLINE},
    State.FITTED_BASE: {m.Fitted: State.FITTED, **_ADJUST, **_ROUND},
    State.SENDING_DEEP_KEYS: {
        m.KeyPiece: State.SENDING_DEEP_KEYS,
        m.Ready: State.SENDING_DEEP_KEYS,
        m.Regression: State.REGRESSING,
        m.Sandwich: State.SQUARING,
    },
    State.REGRESSING: {m.RowBlock: State.REGRESSING, m.Ready: State.REGRESSING, m.Sums: State.SHIFTED},
    State.SHIFTING: {m.RowBlock: State.SHIFTING, m.Ready: State.SHIFTING, m.Sums: State.SHIFTED},
    State.SHIFTED: {m.Sums: State.SHIFTED, m.Shift: State.SHIFTING, m.Fitted: State.FITTED, **_ADJUST, **_ROUND},
    State.SQUARING: {m.RowBlock: State.SQUARING, m.Ready: State.SQUARING, m.Sums: State.ANSWERED},
}

TRANSITIONS: dict[State, Turns] = {
    **{state: {**turns, m.Terminate: State.ENDING, m.Failure: State.CLOSED} for state, turns in _OPEN.items()},
    State.ENDING: {m.Farewell: State.CLOSED, m.Failure: State.CLOSED},
    State.CLOSED: {},
}


def sender_of(kind: type[m.Message]) -> Party:
    return Party.ML if kind in _FROM_ML else Party.COMP


def legal(state: State, sender: Party) -> list[type[m.Message]]:
    return [kind for kind in TRANSITIONS[state] if sender_of(kind) is sender]
