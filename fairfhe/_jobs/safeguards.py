"""A finished job's record of safeguards, from its tables and from the frames that passed."""

from .._records.safeguards import Kept, Safeguards
from .job import Job


def safeguards_of(job: Job) -> Safeguards:
    scenario, table, results = job.scenario, job.task.table, job.results
    data, parity, split = scenario.data, scenario.parity, scenario.split
    evaluations = [results.review] if results.review else [each.evaluation for each in results.rounds]
    features = [name for each in evaluations for found in each.sensitive.values() for name in found.columns]
    # On split data ML reads these, and any filter or segment that Comp's file lacks.
    modelled = [*scenario.reviewed_columns, data.target, *(data.features or features), *parity.held_equal]
    modelled += [*parity.explain, *scenario.never_features, *scenario.challengers, *scenario.further_scores]
    modelled += [data.weights or "", *(scenario.pricing.columns if scenario.pricing else [])]
    either = [*data.filtered_columns, *scenario.segment_columns]
    keys = [split.key, split.known] if split else []
    matching = [*scenario.files.exact, *scenario.files.within, *scenario.files.show] if scenario.files else []
    named = [*keys, data.id, *data.protected_columns, *data.place_columns, parity.age_at, *modelled, *either, *matching]
    at_comp = [name for name in dict.fromkeys(named) if name and name in table]
    at_ml = [split.key, *modelled, *(name for name in either if name not in table)] if split else []
    kept: dict[Kept, object] = {
        "report": True,
        "models": results.model or (results.searched and (results.searched.models or results.searched.recipes)),
        "matched files": results.files,
    }
    to_ml, to_comp = job.session.take_received()
    return Safeguards(
        comp_columns=at_comp,
        other_comp_columns=len(table.names) - len(at_comp),
        ml_columns=list(dict.fromkeys(filter(None, at_ml))),
        to_ml=to_ml,
        to_comp=to_comp,
        kept=[name for name, is_there in kept.items() if is_there],
    )
