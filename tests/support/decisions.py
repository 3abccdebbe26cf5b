"""Tables of decisions with exact counts, and their reviews."""

import numpy as np
import pandas as pd

from fairfhe import actors


def decisions(*groups, zone=0):
    """Each group is its label, its rows and how many of them are approved."""
    rows = [(label, int(row < approved)) for label, count, approved in groups for row in range(count)]
    frame = pd.DataFrame(rows, columns=["race", "approved"])
    noise = np.random.default_rng(0).normal(size=(2, len(frame)))
    return frame.assign(income=noise[0], zone=noise[1] + zone * (frame.race == "Black"))


def decided(folder, *groups, zone=0, **options):
    """A saved review of decisions."""
    options = {"cut_off": 0.5, "settings": {"crypto": {"backend": "clear"}}} | options
    actors.review("approved", decisions(*groups, zone=zone), sensitive="race", favourable="high", **options).save(
        folder
    )
    return folder
