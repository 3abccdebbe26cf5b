"""The table of figures: everything that is judged, each row by the one rule."""

from collections.abc import Mapping

from .._report.evidence_record import Disparity, Evaluation
from .._report.figure_record import Figure, worst_first
from .._report.record import RoundResult
from .._scenario.settings import Scenario
from .groups import GroupQuestions, subgroup_questions
from .proxies import proxy_questions
from .rule import judged

FurtherScores = Mapping[str, Mapping[str, Disparity]]


def table_of_figures(
    final: Evaluation, last: RoundResult | None, further: FurtherScores, scenario: Scenario
) -> list[Figure]:
    """Judges the reviewed score or the model that `last` accepted, and any `further` scores."""
    main = {name: GroupQuestions(name, found, scenario) for name, found in final.sensitive.items()}
    others = [
        GroupQuestions(name, found, scenario, score) for score, each in further.items() for name, found in each.items()
    ]
    overall = judged([asked for each in (*main.values(), *others) for asked in each.overall()])
    beyond = [each for each in overall if each.status == "beyond"]
    failing = {(each.sensitive, each.group, each.score) for each in beyond}
    best = (asked for each in (*main.values(), *others) for asked in each.against_best())
    questions = [asked for asked in best if (asked.sensitive, asked.group, asked.score) not in failing]
    for name, each in main.items():
        own = {(row.group, row.against, row.measure) for row in beyond if (row.sensitive, row.score) == (name, None)}
        questions += [*each.segments(own), *each.unevenness(), *proxy_questions(name, final, last, scenario)]
    questions += subgroup_questions(final, scenario, {(name, group) for name, group, _ in failing})
    return worst_first([*overall, *judged(questions)])
