"""What is said of a log: how it was understood, and what it says of a policy."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gumption.core.columns import Column, listed
from gumption.data.log import NOTHING, Log
from gumption.estimators.intervals import Estimated
from gumption.estimators.verdict import Findings
from gumption.reports.wording import count, number, printable

NAMES = {
    "ips": "Inverse propensity",
    "snips": "Self-normalised",
    "dm": "Direct method",
    "dr": "Doubly robust",
    "fqe": "Fitted Q evaluation",
}


def understood(log: Log) -> str:
    columns, roles = log.spec.columns, log.roles
    shape = "single decisions" if log.one_step else f"steps in {count(log.episodes, 'episode')}"
    by = f", by {roles['episode']}" if roles.get("episode") and not log.one_step else ""
    lines = {
        "Observes": _described(columns.observation) if columns else str(log.spec.observation),
        "Acts": _described(columns.action, in_full=True) if columns else str(log.spec.action),
        "Reward": _rewards(log),
        "Chances": roles["propensity"] if log.propensity is not None else "",
        "Ends": "" if log.one_step else _ends(log),
    }
    if not columns:
        kinds = ["discrete"] * bool(log.spec.actions.options)
        lines["Acts"] += (
            f", {' and '.join(kinds + ['continuous'] * bool(log.spec.actions.continuous))}"
        )
        lines["Acts"] += ", with masks" * log.spec.masked
    notes = list(log.notes)
    if columns and log.one_step:
        notes.append("With no episodes, each row stands alone, as in a contextual bandit.")
        notes[-1] += " If decisions affect later ones, give --episode." * (not roles["episode"])
    body = [_wrapped(f"{key:9}{text}", 9) for key, text in lines.items() if text]
    return "\n".join([f"{log.name} holds {len(log):,} {shape}{by}.", *body, *map(_wrapped, notes)])


def _described(columns: Sequence[Column], in_full: bool = False) -> str:
    def one(column: Column) -> str:
        if column.labels:
            options = listed(column.labels) if in_full else f"{len(column.labels):,} categories"
            return f"{column.name} ({'discrete: ' * in_full}{options})"
        if column.bounds:
            return "{} (continuous, {:g} to {:g})".format(column.name, *column.bounds)
        return column.name

    shown = ", ".join(map(one, columns[:60])) or "nothing"
    return shown + f" and {len(columns) - 60:,} more" * (len(columns) > 60)


def _rewards(log: Log) -> str:
    if log.reward is None:
        return "none"
    named = f"{log.roles['reward']}: " if log.roles else ""
    returns = log.returns()
    what = "mean" if log.one_step else "mean return"
    return f"{named}{what} {number(returns.mean())}, from {returns.min():g} to {returns.max():g}"


def _ends(log: Log) -> str:
    last = np.r_[log.first[1:], True]
    ended, lengths = log.terminated[last], np.bincount(log.episode)
    text = f"{int(ended.sum()):,} episodes end, and {int((~ended).sum()):,} are cut short."
    if unknown := int((~log.terminated & (log.following == NOTHING)).sum()):
        text += (
            f" What followed {count(unknown, 'row')} is not logged, so those serve only for "
            "imitation."
        )
        text += " If episodes do end there, give --terminated last." * (not ended.any())
    at_limit = int((ended & (lengths == lengths.max())).sum())
    if log.roles and at_limit > max(2, log.episodes // 10) and lengths.min() < lengths.max():
        text += (
            f" {at_limit:,} end after exactly {lengths.max():,} steps. If that is a time limit, "
            "mark those in a column named truncated instead."
        )
    return text


def _wrapped(text: str, indent: int = 0) -> str:
    return textwrap.fill(
        printable(text), 100, subsequent_indent=" " * indent, break_on_hyphens=False
    )


@dataclass(frozen=True)
class Estimate:
    """What `estimate` gives back. Prints as its summary."""

    findings: Findings
    rows: int
    """Those that it rests on."""
    fitted_rows: int | None
    """Those of the log that the policy was fitted to, or None if there is no telling."""
    in_sample: bool
    """Whether such rows had to be used."""
    gamma: float | None

    @property
    def estimates(self) -> dict[str, Estimated]:
        return self.findings.estimates

    @property
    def best(self) -> str:
        return next(name for name in ("dr", "dm", "fqe") if name in self.estimates)

    @property
    def value(self) -> float:
        return self.estimates[self.best].value

    @property
    def interval(self) -> tuple[float, float]:
        return self.estimates[self.best][1:]

    @property
    def effective_sample_size(self) -> float:
        return self.findings.effective_size

    @property
    def supported(self) -> bool:
        return not self.findings.objections

    def to_json(self) -> dict[str, Any]:
        def entry(each: Estimated | None) -> dict[str, Any] | None:
            return each and {"value": each.value, "interval": [each.low, each.high]}

        findings = self.findings
        return {
            "estimates": {name: entry(each) for name, each in self.estimates.items()},
            "effective_sample_size": self.effective_sample_size,
            "best": self.best,
            "supported": self.supported,
            "warnings": findings.objections + findings.cautions,
            "logged": entry(findings.logged),
            "gain": entry(findings.gain),
            "rows": self.rows,
            "fitted_rows": self.fitted_rows,
            "in_sample": self.in_sample,
            "gamma": self.gamma,
        }

    def __str__(self) -> str:
        findings, lines = self.findings, []
        if findings.objections:
            lines += [f"This log cannot support an answer. {' '.join(findings.objections)}", ""]
        what = "Reward per decision" if self.gamma is None else f"Return, with gamma {self.gamma:g}"
        lines.append(f"{what}, from {count(self.rows, 'row')}, with 95% intervals:")
        rows = {NAMES[name]: each for name, each in self.estimates.items()}
        rows |= {"The log's own policy": findings.logged} if findings.logged else {}
        for name, (value, low, high) in rows.items():
            middle, least, most = (number(x, max(abs(low), abs(high))) for x in (value, low, high))
            mark = "  <- go by this" * (name == NAMES[self.best] and self.supported)
            lines.append(f"  {name:22}{middle} ({least} to {most}){mark}")
        lines.append(f"Effective sample size: {self.effective_sample_size:,.1f}")
        if (gain := findings.gain) and self.supported:
            verdict = "better than" if gain.low > 0 else "worse than" if gain.high < 0 else None
            lines.append(f"The policy is {verdict or 'not clearly different from'} the log's own.")
        return "\n".join(map(_wrapped, lines + findings.cautions))
