"""What an audit is likely to cost, from its shape alone."""

from dataclasses import dataclass

from . import budget
from .study import Study

# Measured on the machine of docs/benchmarks.md. Other machines differ by a factor of two or so.
_PRODUCT_SECONDS = {"pyfhel": 1.3e-4, "tenseal": 2e-4, "openfhe": 6e-4, "clear": 1e-5}
_REFRESH_SECONDS = {"pyfhel": 0.013, "tenseal": 0.02, "openfhe": 0.06, "clear": 5e-4}
_BOOTSTRAP_SECONDS = 23.0  # 17 were measured with four digits; six make a key switch a third larger


@dataclass(frozen=True)
class Forecast:
    """For an audit of two rounds."""

    seconds: float
    memory_bytes: float
    traffic_bytes: float


def estimate(study: Study) -> Forecast:
    job, layout, parameters = study.job, study.job.layout, study.job.parameters
    fits = 2 * (1 + len(study.design.sensitive))
    logistic, at_ml = job.kind == "logistic", job.solve == "ml"
    hessians = (3 * fits if at_ml else fits + 2) if logistic else 1
    gradients = (7 if at_ml else 4) * hessians * logistic
    renewals = hessians * budget.inversion(layout) * at_ml / 3
    renewals += gradients * (budget.gradient(layout) / 2 if at_ml else 14 * layout.row_parts)
    size = 16 * parameters.ring * (parameters.levels + 1)
    table, work = 2 * layout.chunks * layout.groups * size, hessians * layout.work(job.kind, job.solve)
    plain = 24 * job.rows * len(study.features.permitted)  # Comp's own copies of the table
    held = 6e8 + plain + 2 * layout.sums * size + table * logistic
    if job.refresh == "bootstrap":  # six levels between bootstraps, not two, on a ring eight times as large
        return Forecast(120 + 0.02 * work + renewals / 4 * _BOOTSTRAP_SECONDS, 10.6e9 + held, 8.6e9 + table)
    seconds = 2 + work * _PRODUCT_SECONDS[job.backend] + renewals * _REFRESH_SECONDS[job.backend]
    return Forecast(seconds, held, table + (renewals * 4 + hessians * layout.sums) * size / 3)


def forecast(study: Study) -> str:
    cost, job = estimate(study), study.job
    units = [(86400, "days"), (3600, "hours"), (60, "minutes"), (0.5, "seconds")]
    size, unit = next((max(size, 1), unit) for size, unit in units if cost.seconds >= 2 * size)
    how = "WITHOUT ENCRYPTION" if job.backend == "clear" else f"on {job.backend}"
    return (
        f"Auditing {job.rows:,} rows and {len(study.features.permitted)} terms {how}. For two rounds, expect roughly "
        f"{cost.seconds / size:.0f} {unit}, {cost.memory_bytes / 1e9:.1f} GB of memory and "
        f"{cost.traffic_bytes / 1e6:,.0f} MB of traffic."
    )
