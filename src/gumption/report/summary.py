"""What is said when a run begins and when it ends."""

from pathlib import Path

from gumption.report.wording import command, count, duration, horizon_note, score_line
from gumption.run.driver import Result
from gumption.run.evaluation import Score
from gumption.run.folder import Record


def opening(record: Record, path: Path, reasons: list[str]) -> str:
    kind = "Python" if record.backend == "python" else "compiled"
    lanes = count(record.settings["num_envs"], f"{kind} environment")
    plan = f"{record.algo} on {record.env}: {record.steps:,} steps in {lanes}, saved in {path}"
    return "\n".join([plan, *reasons])


def closing(record: Record, path: Path, result: Result, seconds: float) -> str:
    work = f"{count(result.steps, 'step')} and {count(result.updates, 'update')}"
    lines = [f"Trained {record.algo} on {record.env}: {work} in {duration(seconds)}."]
    score, random = result.score, result.random_score
    if score and random:
        lines += [f"Return  {score_line(score)}", f"Random  {score_line(random)}"]
        lines += horizon_note(score, result.horizon)
        if score.constant and sum(score.lengths) > 1:
            lines.append("The policy is constant: it took the same action at every step.")
        if not clearly_better(score, random):
            verdict = "no better than" if score.mean <= random.mean else "not clearly better than"
            lines.append(f"The policy is {verdict} random.")
    lines.append(f"Policy  {path} (from step {result.policy_steps:,})")
    lines.append(f"Next    {_next_step(record, path, result)}")
    return "\n".join(lines)


def clearly_better(score: Score, rival: Score) -> bool:
    """Whether the lead is greater than the two intervals can explain."""
    margins = [each.interval[1] - each.mean if each.interval else 0.0 for each in (score, rival)]
    return score.mean - rival.mean > (margins[0] ** 2 + margins[1] ** 2) ** 0.5


def again(record: Record) -> list[str]:
    """The options that a later command needs, because a run folder does not supply code."""
    return ["--algo", record.algo] if record.own_algo else []


def _next_step(record: Record, path: Path, result: Result) -> str:
    if record.env_reference is None:
        return f"policy = gumption.load({str(path)!r}{', algo=...' if record.own_algo else ''})"
    if result.score and result.random_score and result.score.mean <= result.random_score.mean:
        return command("resume", path, "--steps", 3 * result.steps, *again(record))
    return command("eval", path, "--episodes", 100, *again(record))
