"""What a randomised column may be used for. Its noise is allowed for in one role only, and would bias any other."""

from ..._ml.randomising.served import ServedCopy
from ..._notes import Code, Refusal
from ..._scenario.settings import Scenario
from ..._stats.noise import LaplaceNoise
from ..._tables.names import match_key, setting_for
from ..._tables.table import Table
from .disclosure import named_columns


def table_for(served: ServedCopy, scenario: Scenario, kind: str) -> Table:
    """The public columns and the reviewed one. No other protected column is there to become a default feature."""
    review = scenario.review if kind == "review" else None
    other_roles = named_columns(scenario.model_copy(update={"review": None}) if review else scenario)
    if review and review.contributions:
        prefix = review.contributions.casefold()
        starting = [name for name in served.noise if name.casefold().startswith(prefix)]
        other_roles += [name for name in starting if match_key(name) != match_key(review.score)]
    for name in other_roles:
        if setting_for(name, served.noise):
            raise Refusal(Code.RANDOMISED_ROLE, column=name)
    if review and (noise := setting_for(review.score, served.noise)):
        if scenario.search:
            raise Refusal(Code.RANDOMISED_SEARCH, column=review.score)
        if review.approved and isinstance(noise, LaplaceNoise):
            raise Refusal(Code.RANDOMISED_NUMBER, column=review.score)
    unused = {match_key(name) for name in served.noise} - {match_key(review.score) if review else ""}
    table = served.table.keeping(name for name in served.table.names if match_key(name) not in unused)
    table.notes = []  # the served table outlives this request
    return table
