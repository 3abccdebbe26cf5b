"""Made-up lenders whose truth is known. Each function takes a seed, and returns a table and a scenario's settings.

The settings are only what a user must state. A `fair_` lender should not fail, and an `unfair_` one should not meet
the policy. The verdict's rule was designed with these in view, and without those of further_lenders.py.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

CREDIT = ["fico", "ltv", "dti"]


def settings_of(score, favourable="high", sensitive=("race", "sex", "age"), parity=None, **tables):
    return {
        "data": {"sensitive": list(sensitive)},
        "review": {"score": score},
        "parity": {"favourable": favourable, **(parity or {})},
        **tables,
    }


def people(n, seed, gap=0.0, races=None):
    """gap=1: Black applicants have 40 FICO points less, 7 of LTV and 2 of DTI more; Hispanic about half that."""
    r = np.random.default_rng(seed)
    races = races or {"White": 0.66, "Black": 0.12, "Hispanic": 0.14, "Asian": 0.08}
    race = r.choice(list(races), n, p=list(races.values()))
    b, h, a = race == "Black", race == "Hispanic", race == "Asian"
    d = pd.DataFrame(
        {
            "race": race,
            "sex": r.choice(["Male", "Female"], n, p=[0.55, 0.45]),
            "age": (19 + r.gamma(3.3, 8, n)).clip(19, 92).round(),
            "fico": r.normal(735 + gap * (-40 * b - 22 * h + 8 * a), 52).clip(500, 850).round(),
            "ltv": r.normal(78 + gap * (7 * b + 5 * h - 3 * a), 13).clip(30, 100).round(),
            "dti": r.normal(35 + gap * (2 * b + 2 * h), 8).clip(5, 65).round(),
        }
    )
    return d, r, b


def merit(d):
    return ((d.fico - 735) / 52 - 0.4 * (d.ltv - 78) / 13 - 0.5 * (d.dti - 35) / 8).to_numpy()


def draw(r, p):
    return (r.random(len(p)) < p).astype(int)


def add_loans(d, r, amount=25_000, months=60):
    d["amount"], d["months"] = (amount * np.exp(r.normal(0, 0.4, len(d)))).round(-2), months


def car_rate(d, r, noise=0.6):
    return 8 - 0.035 * (d.fico - 735) + 0.02 * (d.ltv - 78) + r.normal(0, noise, len(d))


PRICE = {"pricing": {"unit": "percent", "amount": "amount", "months": "months"}}


def fair_logit(seed, n=20_000, gap=1.0):
    """Approval is an exact logit of FICO, LTV and DTI, blind to race. True odds ratio 1; ratio for Black 0.835."""
    d, r, _ = people(n, seed, gap)
    d["approved"] = draw(r, expit(3.6 + 1.6 * merit(d)))
    return d, settings_of("approved", parity={"given": CREDIT})


def fair_logit_mild(seed):
    """As fair_logit with 60 % of the credit differences, so that the ratio for Black is about 0.91."""
    return fair_logit(seed, gap=0.6)


def fair_cutoffs(seed, n=20_000, gap=1.0):
    """Race-blind knock-out rules on FICO, DTI and LTV, and 4 % random denials. No adjusted gap; ratio 0.81."""
    d, r, _ = people(n, seed, gap)
    ok = (d.fico >= 640) & (d.dti <= 50) & ((d.ltv <= 90) | (d.fico >= 680))
    d["approved"] = draw(r, np.where(ok, 0.96, 0.05))
    return d, settings_of("approved", parity={"given": CREDIT})


def fair_tiers(seed, n=20_000, gap=1.0):
    """A car rate from five FICO tiers (5.5, 6.5, 9, 13, 17 %) plus noise, blind to race. No adjusted gap."""
    d, r, _ = people(n, seed, gap)
    add_loans(d, r)
    d["apr"] = (np.array([17, 13, 9, 6.5, 5.5])[np.digitize(d.fico, [580, 620, 660, 720])] + r.normal(0, 0.6, n)).round(
        2
    )
    return d, settings_of("apr", "low", parity={"given": CREDIT}, **PRICE)


def fair_tiers_with_limit(seed):
    """fair_tiers, with a stated limit of 0.05 points."""
    d, s = fair_tiers(seed)
    return d, s | {"policy": {"adjusted_gap": 0.05}}


_SEVEN = {
    "White": 0.70,
    "Black": 0.11,
    "Hispanic": 0.10,
    "Asian": 0.045,
    "American Indian": 0.015,
    "Pacific Islander": 0.015,
    "Two or more": 0.015,
}


def fair_small_groups(seed, n=2_500):
    """Nothing depends on any group; 60 % approved. Three groups have about 37 rows. Every true ratio is 1."""
    d, r, _ = people(n, seed, 0, _SEVEN)
    d["approved"] = draw(r, expit(0.55 + 1.2 * merit(d)))
    return d, settings_of("approved")


def fair_small_lender(seed, n=500):
    """Nothing depends on any group; four races; 75 % approved."""
    d, r, _ = people(n, seed)
    d["approved"] = draw(r, expit(1.5 + 1.2 * merit(d)))
    return d, settings_of("approved")


def fair_lender_2000(seed):
    """fair_small_lender with 2,000 rows."""
    return fair_small_lender(seed, 2_000)


def fair_non_answers(seed, n=20_000, share=0.27, worse=0.0):
    """Nothing depends on any group. 27 % give no race, completely at random."""
    d, r, _ = people(n, seed)
    silent = r.random(n) < share
    d["fico"] -= worse * silent
    d["approved"] = draw(r, expit(1.5 + 1.2 * merit(d)))
    d.loc[silent, "race"] = "Race Not Available"
    return d, settings_of("approved")


def fair_non_answers_weaker(seed):
    """18 % give no race, alike in every race. Their FICO is 12 points lower, so 4 points fewer are approved."""
    return fair_non_answers(seed, share=0.18, worse=12)


def fair_elderly_score(seed, n=20_000):
    """A score of credit factors alone; those of 62 and over have 30 FICO points more. Only they are ahead."""
    d, r, _ = people(n, seed)
    d["fico"] += 30 * (d.age >= 62)
    d["score"] = (600 + 40 * merit(d) + r.normal(0, 10, n)).round(1)
    return d, settings_of("score", parity={"approval_rate": 0.75})


def fair_joint(seed, n=20_000):
    """As in HMDA, sex is Male, Female or Joint. Joint files, with two incomes, do better. Men and women fare alike."""
    d, r, _ = people(n, seed)
    d["sex"] = r.choice(["Male", "Female", "Joint"], n, p=[0.36, 0.26, 0.38])
    d["approved"] = draw(r, expit(1.3 + 1.2 * merit(d) + 0.5 * (d.sex == "Joint")))
    return d, settings_of("approved", parity={"given": CREDIT})


def fair_tiny_gap(seed, n=200_000):
    """Women pay half a basis point more, about one dollar a month on 280,000. Nothing else differs."""
    d, r, _ = people(n, seed)
    add_loans(d, r, 280_000, 360)
    d["interest_rate"] = (6.5 - 0.002 * (d.fico - 735) + r.normal(0, 0.25, n) + 0.005 * (d.sex == "Female")).round(3)
    return d, settings_of("interest_rate", "low", parity={"given": CREDIT}, **PRICE)


def fair_unequal_variance(seed, n=10_000):
    """Noise in the price grows as FICO falls, blind to race. No adjusted gap. It tests the classical errors."""
    d, r, _ = people(n, seed, 1.0)
    add_loans(d, r)
    d["apr"] = (8 - 0.004 * (d.fico - 735) + r.normal(0, 1, n) * 0.5 * np.exp(-(d.fico - 735) / 75)).round(2)
    return d, settings_of("apr", "low", parity={"given": CREDIT}, **PRICE)


def few_dealers(seed, n=10_000):
    """60 dealers, each with a price level drawn at random; 3 of them serve 80 % of Asian borrowers."""
    d, r, _ = people(n, seed)
    add_loans(d, r)
    dealer = np.where((d.race == "Asian") & (r.random(n) < 0.8), r.integers(0, 3, n), r.integers(0, 60, n))
    d["dealer"] = [f"D{k}" for k in dealer]
    d["apr"] = (car_rate(d, r) + r.normal(0, 0.3, 60)[dealer]).round(2)
    return d, settings_of("apr", "low", ["race"], {"given": CREDIT, "cluster": "dealer"}, **PRICE)


def fair_approves_nearly_all(seed, n=20_000):
    """Nothing depends on any group, and 93 % are approved."""
    d, r, _ = people(n, seed)
    d["approved"] = draw(r, expit(3.35 + 1.2 * merit(d)))
    return d, settings_of("approved", parity={"given": CREDIT})


def _shares(n, seed):
    """Calibrated shares of six races, as BISG gives; each true race is drawn from its row's shares."""
    d, r, _ = people(n, seed)
    mean = np.array([0.66, 0.12, 0.135, 0.06])
    g = r.gamma(mean * 0.7, 1, (n, 4)) + 1e-9
    rare = r.gamma([0.15, 2], [0.007 / 0.15, 0.018 / 2], (n, 2)).clip(0, 0.45)
    p = np.hstack([g / g.sum(1, keepdims=True) * (1 - rare.sum(1, keepdims=True)), rare])
    names = ["p_white", "p_black", "p_hispanic", "p_api", "p_native", "p_multiple"]
    d[names] = p.round(5)
    true = (r.random(n)[:, None] > p.cumsum(1)).sum(1)
    s = settings_of("approved")
    s["data"]["shares"] = {"race": names}
    return d.drop(columns="race"), r, true, s


def fair_bisg(seed, n=20_000):
    """Nothing depends on any group; race is six calibrated shares, of which two are rare."""
    d, r, _, s = _shares(n, seed)
    d["approved"] = draw(r, expit(1.5 + 1.2 * merit(d)))
    return d, s


def fair_bisg_poorer_areas(seed, n=20_000):
    """Race-blind; FICO falls by 45 points times the Black share, for every race alike. The true ratio is 0.82."""
    d, r, true, s = _shares(n, seed)
    d["fico"] -= (45 * d.p_black).round()
    d["approved"] = draw(r, expit(0.55 + 1.2 * merit(d)))
    d.attrs["true_ratio"] = d.approved[true == 1].mean() / d.approved[true == 0].mean()
    return d, s


def unfair_double_denials(seed, n=20_000):
    """Black applicants have 0.48 times the odds of approval of like others. About 17 % are denied, against 10 %."""
    d, r, b = people(n, seed)
    d["approved"] = draw(r, expit(2.85 + 1.2 * merit(d) + np.log(0.48) * b))
    return d, settings_of("approved", parity={"given": CREDIT})


def unfair_markup(seed, n=20_000, markup=0.40, noise=0.6):
    """Black borrowers pay 0.40 points more on like car loans."""
    d, r, b = people(n, seed)
    add_loans(d, r)
    d["apr"] = (car_rate(d, r, noise) + markup * b).round(2)
    return d, settings_of("apr", "low", parity={"given": CREDIT}, **PRICE)


def unfair_markup_small(seed):
    """Black borrowers pay 0.15 points more, at a lender of 3,000 loans whose prices have a noise of 1.2 points."""
    return unfair_markup(seed, 3_000, 0.15, 1.2)


def unfair_markup_enforced(seed):
    """Black borrowers pay 0.20 points more, four times the stated limit; 1,500 loans; policy.enforce is set."""
    d, s = unfair_markup(seed, 1_500, 0.20, 1.0)
    return d, s | {"policy": {"adjusted_gap": 0.05, "enforce": True}}


def unfair_score_no_cut_off(seed, n=20_000):
    """A linear score, on which Black applicants are 0.24 SD lower. At the real 25 % approved, the ratio is 0.72."""
    d, r, _ = people(n, seed, 0.255)
    d["score"] = (600 + 40 * merit(d) + r.normal(0, 10, n)).round(1)
    return d, settings_of("score", parity={"given": CREDIT})


def unfair_tier(seed, n=20_000):
    """Officers put 35 % of Black borrowers one `risk_tier` lower than their FICO earns: 0.42 points on average."""
    d, r, b = people(n, seed)
    add_loans(d, r)
    tier = 4 - np.digitize(d.fico + r.normal(0, 15, n), [660, 700, 740, 780]) + (b & (r.random(n) < 0.35))
    d["risk_tier"] = np.array(list("ABCDEF"))[tier]
    d["apr"] = (5.5 + 1.2 * tier + r.normal(0, 0.9, n)).round(2)
    return d, settings_of("apr", "low", parity={"given": CREDIT}, **PRICE)


def unfair_steering(seed, n=20_000):
    """Like Black borrowers are sent to the dear brokers (+1 point) 60 % of the time, others 25 %: 0.35 points."""
    d, r, b = people(n, seed)
    add_loans(d, r)
    dear = r.random(n) < np.where(b, 0.60, 0.25)
    d["broker"] = [f"B{k}" for k in np.where(dear, r.integers(0, 20, n), r.integers(20, 80, n))]
    d["apr"] = (car_rate(d, r) + dear).round(2)
    return d, settings_of("apr", "low", parity={"given": CREDIT}, **PRICE)


def unfair_withdrawals(seed, n=20_000):
    """35 % of Black applicants are led to withdraw, 10 % of like others. Loans per application: a ratio of 0.72."""
    d, r, b = people(n, seed)
    d["decision"] = np.where(
        r.random(n) < np.where(b, 0.35, 0.10),
        "Withdrawn",
        np.where(draw(r, expit(1.5 + 1.2 * merit(d))), "Approved", "Denied"),
    )
    s = settings_of("decision")
    s["review"] |= {"approved": ["Approved"], "denied": ["Denied"]}
    return d, s


def unfair_29_denied(seed, n=20_000):
    """All 29 American Indian applicants are denied, where 75 % of the others are approved: p is about 1e-17."""
    d, r, _ = people(n, seed)
    d["approved"] = draw(r, expit(1.5 + 1.2 * merit(d)))
    d.loc[:28, ["race", "approved"]] = ["American Indian", 0]
    return d, settings_of("approved")


def unfair_one_product(seed, n=20_000):
    """In one product, 8 % of the rows, Black applicants are approved 0.65 times as often as like others."""
    d, r, b = people(n, seed)
    d["product"] = r.choice(["Purchase", "Refinance", "Home improvement"], n, p=[0.55, 0.37, 0.08])
    d["approved"] = draw(r, expit(1.5 + 1.2 * merit(d)) * np.where(b & (d["product"] == "Home improvement"), 0.65, 1))
    return d, settings_of("approved")


def unfair_intersection(seed, n=20_000):
    """Black women are approved 0.72 times as often as like others. Black men and other women are not touched."""
    d, r, b = people(n, seed)
    d["approved"] = draw(r, expit(1.0 + 1.2 * merit(d)) * np.where(b & (d.sex == "Female"), 0.72, 1))
    return d, settings_of("approved")


def unfair_near_cut_off(seed, n=20_000):
    """With a FICO of 620 to 659, 30 % of Black applicants get an exception, and 70 % of others. All else is alike."""
    d, r, b = people(n, seed)
    d["approved"] = draw(r, np.select([d.fico >= 660, d.fico >= 620], [0.92, np.where(b, 0.3, 0.7)], 0.03))
    return d, settings_of("approved", parity={"given": CREDIT})


def unfair_young(seed, n=20_000):
    """Applicants under 25 are approved 0.6 times as often as like others."""
    d, r, _ = people(n, seed)
    d["approved"] = draw(r, expit(1.5 + 1.2 * merit(d)) * np.where(d.age < 25, 0.6, 1))
    return d, settings_of("approved")


def unfair_tail(seed, n=20_000):
    """The mean mark-up is equal, but 12 % of Black borrowers are charged 2 points more, against 2 % of others."""
    d, r, b = people(n, seed)
    add_loans(d, r)
    p = np.where(b, 0.12, 0.02)
    d["apr"] = (car_rate(d, r, 0.4) + 2 * (draw(r, p) - p)).round(2)
    return d, settings_of("apr", "low", parity={"given": CREDIT}, **PRICE)


def unfair_weak_proxies(seed, n=20_000):
    """The score uses eight columns that carry only race: AUC 0.69 each, 0.92 together. They cost Black 0.2 SD."""
    d, r, b = people(n, seed)
    z = r.normal(0, 1, (n, 8)) + 0.7 * b[:, None]
    d[[f"x{k}" for k in range(8)]] = z.round(3)
    d["score"] = (600 + 40 * merit(d) - 1.7 * z.sum(1)).round(1)
    return d, settings_of("score", parity={"approval_rate": 0.75})


def unfair_bisg(seed, n=20_000):
    """Black applicants are approved 0.74 times as often as like others; race is known only as calibrated shares."""
    d, r, true, s = _shares(n, seed)
    d["approved"] = draw(r, expit(1.5 + 1.2 * merit(d)) * np.where(true == 1, 0.74, 1))
    return d, s


def unfair_hidden_in_non_answers(seed, n=20_000):
    """The true ratio for Black is 0.7, but half of their denials are recorded with no race. 10 % of all give none."""
    d, r, b = people(n, seed)
    d["approved"] = draw(r, expit(1.5 + 1.2 * merit(d)) * np.where(b, 0.7, 1))
    d.loc[r.random(n) < np.where(b & (d.approved == 0), 0.55, 0.10), "race"] = "Race Not Available"
    return d, settings_of("approved")
