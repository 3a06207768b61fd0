"""What a run says of the candidates that it tried."""

import shlex

from gumption.core.wording import count, number, printable
from gumption.training.config import Json
from gumption.training.race import Entrant
from gumption.training.run import Run
from gumption.training.store.folder import SETTINGS


def tried(run: Run) -> list[Entrant]:
    """The entrants that have trained, with the winner's steps and settings at the run's end."""
    if (race := run.config.race) is None:
        return []
    steps = run.steps - race.rival_steps(race.leader)
    scores = race.entrants[race.leader].scores or ([run.score.mean] if run.score else [])
    final = race.with_entrant(race.leader, steps=steps, scores=scores, settings=run.config.settings)
    return final.tried


def race_to_json(run: Run) -> Json:
    if (race := run.config.race) is None:
        return {}
    winner = race.entrants[race.leader].title
    return {
        "candidates": [
            {
                "algo": each.algo,
                "settings": each.settings,
                "steps": each.steps,
                "score": each.scores[-1] if each.scores else None,
                "chosen": each.title == winner,
            }
            for each in tried(run)
        ]
    }


def race_lines(run: Run) -> list[str]:
    race = run.config.race
    if race is None or len(race.tried) < 2:
        return []
    lines = [
        f"{'' if index else 'Tried':<8}{_outcome(each)}" for index, each in enumerate(race.tried)
    ]
    winner = race.entrants[race.leader]
    cause = "no challenger stayed clearly ahead of it on the same episodes"
    if race.leader:
        cause = f"it took the lead on the same episodes; {winner.reason}"
    again = shlex.join(["--algo", winner.algo, "--config", str(run.path / SETTINGS)])
    lines += [f"Chose   {winner.title}, since {cause}.", f"{'':<8}{again} skips the search."]
    return list(map(printable, lines))


def _outcome(entrant: Entrant) -> str:
    if not entrant.scores:
        return f"{entrant.title} {entrant.out}"
    score = f"{number(entrant.scores[-1])} after {count(entrant.steps, 'step')}"
    score += " from the leader's policy" * bool(entrant.head_start)
    return f"{entrant.title}: {score}" + f", and {entrant.out}" * bool(entrant.out)
