"""Decides who trains in a race's next round. It reads only the record, so it needs no training."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gumption.experiments.choice.challengers import (
    LATE_PAY,
    LONG_EPISODES,
    NO_REWARD,
    USUAL_HORIZON,
    leading,
)
from gumption.training.config import Json
from gumption.training.evaluate.comparison import clearly_leads
from gumption.training.evaluate.evaluator import Score
from gumption.training.race import Entrant, Race

RACING_SHARE = 0.8
"""The rest of the budget is the leader's alone, so that its learning rate can anneal."""
MOST_TRIES, AT_ONCE = 4, 2
"""Where challengers take the leader's budget: how many are tried, and how many in one round."""
PROGRESS, ADVANTAGE = 0.03, 0.01
"""As shares of the race's `scale`: the gain in a round that counts, and the lead that does."""
CONTENTION = 0.15
"""Another algorithm trains on while it rises, and lags the leader by less than this share."""
INHERITED = {"gamma", "lam", "initial_std", "hidden", "recurrent"}
"""The settings that a new leader passes on. They can change after planning."""


class Round(NamedTuple):
    leader_trains: bool
    challengers: list[int]


def next_round(race: Race, signs: Collection[str], room: int, spare_cores: int) -> Round | None:
    """None ends the race. `room` is the number of rounds that the budget still has for racing."""
    leader, entrants = race.entrants[race.leader], race.entrants
    rivals = [i for i, each in enumerate(entrants) if i != race.leader and not each.out]
    tried = sorted((i for i in rivals if entrants[i].scores), key=lambda i: -entrants[i].scores[-1])
    rising = [index for index in tried if not has_stalled(race, entrants[index])]
    promising = [index for index in rising if _is_ahead_of_schedule(race, entrants[index])]
    untried = [i for i in rivals if not entrants[i].scores and entrants[i].sign in ("", *signs)]
    untried.sort(key=lambda i: entrants[i].hint not in signs)
    if spare_cores:
        waiting = list(dict.fromkeys([*promising, *untried, *rising]))
    else:
        waiting = [*promising, *untried[: max(0, MOST_TRIES + 1 - len(race.tried))]]
    if room < 1 or (leader.scores and not waiting):
        return None
    if spare_cores:
        rests = has_stalled(race, leader) and len({*promising, *untried}) > spare_cores
        return Round(not rests, waiting[: spare_cores + rests])
    if promising or has_stalled(race, leader):
        return Round(False, waiting[: min(room, AT_ONCE if race.round_steps else 1)])
    return Round(True, [])


def scale(race: Race) -> float:
    """What has been gained since training began or, if that is less, the best return's size."""
    scores = [score for each in race.entrants for score in each.scores]
    best = max(scores, default=0.0)
    gain = best - min([*scores, best if race.first_return is None else race.first_return])
    return min(gain, abs(best) or gain)


def has_stalled(race: Race, entrant: Entrant) -> bool:
    """Whether its last round raised neither its score nor its training return."""
    if len(entrant.scores) < 2:
        return False
    gains = (each[-1] - each[-2] for each in (entrant.scores, entrant.training_returns))
    return max(gains) <= PROGRESS * scale(race)


def beats(race: Race, score: Score, leading: Score) -> bool:
    """Whether a challenger's score is worth a change of leader. Both played the same episodes."""
    if not clearly_leads(score, leading):
        return False
    shared = min(len(score.returns), len(leading.returns))
    gain = score.first(shared).mean - leading.first(shared).mean
    return bool(score.tasks) or gain > ADVANTAGE * scale(race)


def with_head_starts(race: Race, indices: Sequence[int]) -> Race:
    """These entrants are about to train. A new one that refines the leader gets its history too."""
    leader = race.entrants[race.leader]
    for index in indices if leader.scores else ():
        each = race.entrants[index]
        if each.refines and each.algo == leader.algo and not each.steps:
            settings = each.settings | {"history": leader.settings["history"]}
            race = race.with_entrant(index, settings=settings, survey_due=0, head_start=leader.age)
    return race


def with_new_leader(race: Race, index: int, stays: bool = False) -> Race:
    """Untried variants of the new leader's algorithm take on the settings that it won with.

    If the old leader `stays`, it is a challenger from now on.
    """
    new = race.entrants[index]
    lesson = {key: value for key, value in new.changes.items() if key in INHERITED}
    for other, each in enumerate(race.entrants):
        if each.algo == new.algo and each.changes and not (each.steps or each.out):
            changes = lesson | each.changes
            settings = each.settings | {key: changes[key] for key in lesson}
            race = race.with_entrant(other, changes=changes, settings=settings)
    race = race if stays else race.with_entrant(race.leader, out="lost the lead")
    return replace(race, leader=index)


def signs_of(race: Race) -> set[str]:
    """What the results so far show of the task."""
    first, leader = race.entrants[0], race.entrants[race.leader]
    looks_further = leader.settings.get("gamma", 0) > first.settings.get("gamma", 1)
    return {leading(leader.algo), *[LATE_PAY] * looks_further}


def signs_in(rows: Sequence[Json]) -> set[str]:
    """What the leader's training log shows of the task."""
    rewards = {row[key] for row in rows for key in row.keys() & {"lowest_reward", "highest_reward"}}
    lengths = {row["length"] for row in rows if "length" in row}
    is_long = bool(rows) and max(lengths, default=np.inf) > USUAL_HORIZON
    is_unpaid = len(rewards) == 1 and (rewards == {0} or len(lengths) <= 1)
    return {sign for sign, holds in ((LONG_EPISODES, is_long), (NO_REWARD, is_unpaid)) if holds}


def is_perfect(score: Score, rows: Sequence[Json], limit: int | None) -> bool:
    """Whether every step up to the time limit earned the highest reward that has been seen."""
    highest = max((row["highest_reward"] for row in rows if "highest_reward" in row), default=0)
    return bool(limit and highest > 0 and min(score.returns) >= highest * limit)


def _is_ahead_of_schedule(race: Race, entrant: Entrant) -> bool:
    """Whether it scores more than the leader did at its age. Another algorithm may score less."""
    leader = race.entrants[race.leader]
    then = leader.scores[: max(1, entrant.age - leader.head_start)]
    rises = entrant.late_gain is None or entrant.late_gain > PROGRESS / 3 * scale(race)
    contends = race.uses_spare_cores and entrant.algo != leader.algo and rises
    margin = -CONTENTION if contends and entrant.age + 1 >= leader.age else ADVANTAGE
    return bool(then) and entrant.scores[-1] > max(then) + margin * scale(race)
