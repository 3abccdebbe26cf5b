"""What `audit` and `review` return."""

import html
import warnings
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from fairfhe._report.base import Json
from fairfhe._report.evidence_record import ColumnEvidence, Disparity, Group
from fairfhe._report.figure_record import Figure
from fairfhe._report.matched_files import MatchedFiles
from fairfhe._report.page import render
from fairfhe._report.record import Check, Finding, Report
from fairfhe._report.results import save_results
from fairfhe._report.search_record import Alternative
from fairfhe.model import Model

from ._claim import claim

_TEST_COLUMNS = [
    "round",
    "sensitive",
    "term",
    "coef",
    "se",
    "coef_with",
    "se_with",
    "wald",
    "p",
    "p_adjusted",
    "flagged",
]
_FRAME_STYLE = "width: 100%; height: 48rem; border: 0; background: white"


class AuditResult:
    """The result of an audit or a review, with its figures as DataFrames.

    `report` is report.json's content. `model` is None unless `status` is "accepted".
    `verdict` is "fails", "inconclusive" or "meets", or None if no model was accepted.
    `alternatives` has the models on a search's frontier, by name.
    `recipes` has the recipe of a retrained challenger, by name, if one is recommended.
    """

    def __init__(
        self,
        report: Json,
        model: Model | None,
        alternatives: Mapping[str, Model] | None = None,
        matched: MatchedFiles | None = None,
        recipes: Mapping[str, Json] | None = None,
    ) -> None:
        self.report, self.model, self.alternatives = report, model, dict(alternatives or {})
        self.recipes = dict(recipes or {})
        self._matched = matched
        self.status: str = report["status"]
        self.verdict: str | None = report.get("verdict")

    @property
    def _typed(self) -> Report:
        return Report.model_validate(self.report)

    @property
    def _disparities(self) -> dict[str, Disparity]:
        final = self._typed.final
        return final.sensitive if final else {}

    @property
    def checks(self) -> pd.DataFrame:
        """A row for each check behind the verdict."""
        return pd.DataFrame([dict(check) for check in self._typed.checks], columns=list(Check.model_fields))

    @property
    def figures(self) -> pd.DataFrame:
        """A row for each figure that was judged, with its limit and status, the worst first."""
        rows = [figure.model_dump(mode="json") for figure in self._typed.figures]
        return pd.DataFrame(rows, columns=Figure.stored_keys())

    @property
    def findings(self) -> pd.DataFrame:
        """Where the accepted model, or the reviewed score, falls short of the policy."""
        report = self._typed
        if report.final is None or not (report.verdict or report.findings):
            reason = report.reason or report.verdict_reason
            warnings.warn(f"An empty table of findings clears nothing here. {reason}", stacklevel=2)
        rows = [finding.model_dump(mode="json") for finding in report.findings]
        return pd.DataFrame(rows, columns=list(Finding.model_fields))

    @property
    def groups(self) -> pd.DataFrame:
        """A row for each sensitive feature and group. An undefined or withheld figure is NaN."""
        rows = [
            {"sensitive": name, **group.model_dump()}
            for name, disparity in self._disparities.items()
            for group in disparity.groups
        ]
        keys = [key for key in Group.stored_keys() if key not in ("within", "calibration_curve")]  # tables, not figures
        figures = [name for name in keys if name not in ("group", "reference", "withheld", "status")]
        return pd.DataFrame(rows, columns=["sensitive", *keys]).astype(dict.fromkeys(figures, float))

    @property
    def columns(self) -> pd.DataFrame:
        """A row for each sensitive feature and column. `gap` maps each group to the column's part of its gap."""
        rows = [
            {"sensitive": name, "column": column, **dict(evidence)}
            for name, disparity in self._disparities.items()
            for column, evidence in disparity.columns.items()
        ]
        table = pd.DataFrame(rows, columns=["sensitive", "column", *ColumnEvidence.model_fields])
        return table.astype({"auc": float, "auc_low": float, "power_lost": float, "proxy": bool})

    @property
    def candidates(self) -> pd.DataFrame:
        """A row for each model that a search tried."""
        search = self._typed.search
        return pd.DataFrame(
            [dict(each) for each in search.candidates] if search else [], columns=list(Alternative.model_fields)
        )

    @property
    def rounds(self) -> pd.DataFrame:
        rows = [
            {"round": number, "terms": len(record.model.coef), "flagged": record.flagged}
            | record.evaluation.model_dump(include={"accuracy", "auc", "rmse"}, exclude_unset=True)
            for number, record in enumerate(self._typed.rounds, 1)
        ]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["round", "terms", "flagged"])

    @property
    def tests(self) -> pd.DataFrame:
        """A row for each round, sensitive feature and term."""
        rows = [
            {
                "round": number,
                "sensitive": name,
                "term": term,
                "coef": record.model.coef[term],
                "se": record.model.se[term],
                "coef_with": test.coef[term],
                "se_with": test.se[term],
                "wald": test.wald[term],
                "p": test.p[term],
                "p_adjusted": test.p_adjusted[term],
                "flagged": term in test.flagged,
            }
            for number, record in enumerate(self._typed.rounds, 1)
            for name, test in record.tests.items()
            for term in test.wald
        ]
        return pd.DataFrame(rows, columns=_TEST_COLUMNS)

    @property
    def files(self) -> pd.DataFrame | None:
        """A row for each pair of a comparative file review, or None without [files]. It names people."""
        return self._matched.pairs if self._matched else None

    def save(self, folder: str | Path) -> None:
        """Writes report.json, report.html, report.xlsx and any model.json or files.xlsx, as `fairfhe run` does."""
        paths = self.candidates.dropna(subset="model").set_index("name")["model"]
        alternatives = {paths[name]: model.as_dict() for name, model in self.alternatives.items()}
        alternatives |= {paths[name]: recipe for name, recipe in self.recipes.items()}
        accepted = self.model.as_dict() if self.model else None
        with claim(Path(folder)):
            save_results(Path(folder), self.report, accepted, alternatives, self._matched)

    def __repr__(self) -> str:
        report = self._typed
        parts = [f"verdict: {report.verdict}"] if report.verdict else []
        parts.append(report.reason or report.status)
        if report.final and (report.verdict or report.findings):
            parts.append(f"{len(report.findings)} findings")
        if not report.review:
            parts.append(f"{len(report.rounds)} rounds")
        return f"<AuditResult: {'; '.join(parts)}>"

    def _repr_html_(self) -> str:
        """The page goes in a frame, which keeps its styles out of the notebook."""
        page = html.escape(render(self._typed))
        return f'<iframe title="fairfhe report" sandbox style="{_FRAME_STYLE}" srcdoc="{page}"></iframe>'
