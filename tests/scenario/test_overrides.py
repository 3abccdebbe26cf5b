"""`--set`: names and values are taken whole."""

import pytest

from fairfhe import InputError
from fairfhe._scenario.loading import load
from fairfhe._scenario.settings import Audit
from tests.support.tables import loans, write_scenario

SCENARIO = """
[data]
path = "t.csv"
target = "y"
sensitive = ["cons.price.idx"]
features = ["job", "home.type"]
[audit.recode."emp.var"]
a = ["b"]
"""


def overridden(folder, *overrides):
    (folder / "s.toml").write_text(SCENARIO)
    return load(folder / "s.toml", overrides)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("audit.keep.x=Policy 7, section 2", {"x": "Policy 7, section 2"}),
        ("audit.keep.x=[1] of the policy", {"x": "[1] of the policy"}),
        ("audit.keep.x=2024-01-31", {"x": "2024-01-31"}),
        ("audit.keep.x=7 #2", {"x": "7 #2"}),
        ("audit.keep.x=7", {"x": "7"}),
        ('audit.keep.x="a, b"', {"x": "a, b"}),
        ("audit.keep.x=DTI=43", {"x": "DTI=43"}),
        ("audit.keep.cons.price.idx=Policy", {"cons.price.idx": "Policy"}),
        ('audit.keep."job=a.b"=Policy, 7', {"job=a.b": "Policy, 7"}),
        ("audit.keep.'job=a.b' = Policy", {"job=a.b": "Policy"}),
        ("audit.keep.owner's=It's policy", {"owner's": "It's policy"}),
        ('audit.keep={ x = "a" }', {"x": "a"}),
        ("parity.cuts.cons.price.idx=93.5", {"cons.price.idx": 93.5}),
        ("parity.reference.cons.price.idx=[0, 10]", {"cons.price.idx": "[0, 10]"}),
        ("data.baseline.job=Lyon, Sud", {"job": "Lyon, Sud"}),
        ("data.merge.a.b.c.High=x, y", {"a.b.c": {"High": ["x", "y"]}}),
        ("data.merge.home.type.No. 1=x", {"home.type": {"No. 1": ["x"]}}),
        ("data.merge.job.admin.=x", {"job": {"admin.": ["x"]}}),
        ('data.merge."a.b"."c.d"=x', {"a.b": {"c.d": ["x"]}}),
        ('data.merge.a.b={ c = ["x"] }', {"a.b": {"c": ["x"]}}),
        ("audit.recode.emp.var=", {}),
        ("data.missing=#N/A, 2024-01-31", ["#N/A", "2024-01-31"]),
        ("data.positive=yes, funded", "yes, funded"),
        ("model.intercept=false", False),
    ],
)
def test_the_declared_type_decides(tmp_path, override, expected):
    table, key = override.partition("=")[0].split(".")[:2]
    assert overridden(tmp_path, override).model_dump()[table][key] == expected


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("alpha=1", "TABLE.KEY=VALUE"),
        ("audit.alpha", "TABLE.KEY=VALUE"),
        ("audit.alpa=0.1", "Did you mean 'alpha'"),
        ("audit.kep.x=a", "Did you mean 'keep'"),
        ("data.target.x=1", "not a table"),
    ],
)
def test_refusals(tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        overridden(tmp_path, override)


def test_the_terms_show_where_an_unquoted_name_ends(tmp_path):
    terms = ["income", "job=a.b", "job=>= 2 years"]
    assert overridden(tmp_path, "audit.keep.job=a.b=Rule x=1").audit.justifications(terms) == {"job=a.b": "Rule x=1"}
    assert Audit(keep={"job": ">= 2 years=Policy"}).justifications(terms) == {"job=>= 2 years": "Policy"}
    assert Audit(keep={"income": "DTI=43"}).justifications(terms) == {"income": "DTI=43"}


LOANS = loans()


def test_set_needs_no_quotes(tmp_path):
    overrides = [
        "data.positive=>50K",
        "data.sensitive=age,race",
        "data.features=[job, year]",
        "audit.alpha=0.1",
    ]
    scenario = load(write_scenario(tmp_path, LOANS), [*overrides, "model.target_coding=-1/+1", "data.missing=8888"])
    data = scenario.data
    assert (data.positive, data.sensitive, data.features) == (">50K", ["age", "race"], ["job", "year"])
    assert (scenario.audit.alpha, scenario.model.target_coding, data.missing) == (0.1, "-1/+1", ["8888"])


@pytest.mark.parametrize(("text", "limit"), [("0.9", 0.9), ("[0.8,0.7]", (0.8, 0.7))])
def test_a_limit_may_be_set_to_one_number_or_two(tmp_path, text, limit):
    assert overridden(tmp_path, f"policy.air={text}").policy.air == limit


@pytest.mark.parametrize(("text", "message"), [("[0.7,0.8]", "cannot be stricter"), ("[0.8,0.7,0.6]", "policy.air")])
def test_a_limit_that_makes_no_sense_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        overridden(tmp_path, f"policy.air={text}")
