"""Lenders of other kinds than those of lenders.py, which show how the verdict does where it was not tuned."""

import numpy as np
from scipy.special import expit

from .lenders import CREDIT, PRICE, add_loans, car_rate, draw, merit, people, settings_of


def fair_rate_grid(seed, n=20_000):
    """A mortgage rate from a grid of FICO by LTV, in eighths of a point, blind to race. No adjusted gap."""
    table, rng, _ = people(n, seed, 1.0)
    add_loans(table, rng, 280_000, 360)
    risk = (5 - np.digitize(table.fico, [640, 680, 700, 740, 780])) * np.digitize(table.ltv, [60, 75, 80, 90, 95])
    table["interest_rate"] = (8 * (6.25 + 0.09 * risk + rng.normal(0, 0.2, n))).round() / 8
    return table, settings_of("interest_rate", "low", parity={"given": CREDIT}, **PRICE)


def fair_thin_files(seed, n=20_000):
    """18 % of Black applicants have no FICO, and 7 % of others. Half of such files are approved, whatever the race."""
    table, rng, black = people(n, seed, 0.5)
    thin = rng.random(n) < np.where(black, 0.18, 0.07)
    table["approved"] = draw(rng, np.where(thin, 0.5, expit(2.6 + 1.3 * merit(table))))
    table["fico"] = table.fico.mask(thin)
    return table, settings_of("approved", parity={"given": CREDIT})


def unfair_credit_limit(seed, n=20_000):
    """Women get a credit limit 15 % lower than like men. Limits are skewed, and rounded to 500."""
    table, rng, _ = people(n, seed)
    limit = 8000 * np.exp(0.4 * merit(table) + rng.normal(0, 0.35, n)) * np.where(table.sex == "Female", 0.85, 1)
    table["credit_limit"] = (limit / 500).round().clip(1) * 500
    return table, settings_of("credit_limit", parity={"given": CREDIT})


def unfair_offsetting_regions(seed, n=20_000):
    """Hispanic borrowers pay 0.45 points more in one region of four, and 0.15 less elsewhere: nothing on average."""
    table, rng, _ = people(n, seed)
    add_loans(table, rng)
    table["region"] = rng.choice(["North", "South", "East", "West"], n)
    mark_up = (table.race == "Hispanic") * np.where(table.region == "South", 0.45, -0.15)
    table["apr"] = (car_rate(table, rng) + mark_up).round(2)
    return table, settings_of("apr", "low", parity={"given": CREDIT}, **PRICE)


def unfair_fee_waivers(seed, n=20_000):
    """A fee of 400 is waived for 40 % of borrowers under 62, and for 20 % of like older ones."""
    table, rng, _ = people(n, seed)
    table["fee"] = 400 * draw(rng, np.where(table.age >= 62, 0.8, 0.6))
    return table, settings_of("fee", "low", parity={"given": CREDIT})
