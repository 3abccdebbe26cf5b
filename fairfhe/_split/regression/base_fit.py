"""ML's plain fit without Comp's columns, as Comp receives it."""

from dataclasses import dataclass

import numpy as np

from ..._errors import PeerError
from ..._protocol import messages as m
from ..._protocol.link import Link, expect
from ..._protocol.questions import ScoreQuestion
from ..._types import Floats, Ints


@dataclass(frozen=True)
class BaseFit:
    rows: int  # that ML uses
    coef: Floats
    score: Floats
    hessian: Floats
    pairs: Ints  # of columns that meet in some row
    drifting: tuple[int, ...]
    whitened: bool = False  # if so, `hessian` is only close to ML's, and the coefficients stay with ML


def receive_base_fit(link: Link, *, approvals_of: ScoreQuestion | None = None) -> BaseFit:
    """ML's fit of a score's approvals on the controls, or else of the round's columns."""
    link.send(m.FitBase(approvals_of=approvals_of))
    answer = link.next_message()
    if approvals_of and isinstance(answer, m.WhitenedBase):
        zeros, no_pairs = np.zeros(answer.terms), np.zeros((0, 2), int)
        return BaseFit(answer.rows, zeros, zeros, answer.curvature * np.eye(answer.terms), no_pairs, (), whitened=True)
    fitted = expect(answer, m.FittedBase)
    terms = len(fitted.coef)
    sizes = {len(each) for each in (fitted.coef, fitted.score, fitted.hessian, *fitted.hessian)}
    if sizes != {terms} or max(fitted.drifting, default=0) >= terms:
        raise PeerError("ML fitted other terms than those that were due.")
    meeting = np.unpackbits(np.frombuffer(fitted.meeting, np.uint8), count=terms * terms).reshape(terms, terms)
    pairs = np.argwhere(np.triu(meeting))
    return BaseFit(
        fitted.rows, np.array(fitted.coef), np.array(fitted.score), np.array(fitted.hessian), pairs, fitted.drifting
    )
