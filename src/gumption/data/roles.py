"""Which column of a log is which: as the user says, or by its name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from gumption.core.columns import listed, plain
from gumption.core.errors import InputError, suggest

if TYPE_CHECKING:
    from gumption.data.table import Table

Names = str | Sequence[str] | None
NONE, LAST = "none", "last"
KINDS = ("discrete", "continuous")
STEP_NUMBERS = ("step", "timestep", "step_id", "step_index")
USUAL = {
    "action": ("action", "actions", "arm"),
    "reward": ("reward", "rewards"),
    "episode": ("episode", "episode_id", "trajectory", "trajectory_id"),
    "terminated": ("terminated", "terminal", "terminals", "terminations", "done", "dones"),
    "truncated": ("truncated", "truncations", "timeout", "timeouts"),
    "propensity": ("propensity", "propensity_score", "pscore"),
    "order": (*STEP_NUMBERS, "t", "time", "timestamp", "datetime", "date"),
}
OBSERVED, ACTED = r"(observations?|obs)([\W_\d]|$)", r"(actions?|act)(\.|[\W_]*\d+$)"
LISTS = ("observation", "action", "category")
IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|index)$|^seed$|^unnamed)|[a-z]I[dD]$")
AFTERWARDS = re.compile(r"(?i:^(next|info)[\W_]|[\W_]next$)|^next[A-Z]")


@dataclass(frozen=True, kw_only=True)
class Roles:
    """None stands for "not given", and "none" for "there is no such column"."""

    observation: Names = None
    action: Names = None
    reward: str | None = None
    episode: str | None = None
    terminated: str | None = None
    truncated: str | None = None
    propensity: str | None = None
    order: str | None = None
    category: Names = None
    action_kind: str | None = None

    def __post_init__(self) -> None:
        if self.action_kind not in (None, *KINDS):
            raise InputError(
                f"--action-kind is {' or '.join(KINDS)}, not {self.action_kind!r:.80}."
            )

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> "Roles":
        """Removes its own from them."""
        return cls(**{each.name: keywords.pop(each.name, None) for each in fields(cls)})

    def names(self, role: str) -> list[str]:
        given = getattr(self, role) or []
        if isinstance(given, str):
            given = given.split(",") if role in LISTS else [given]
        return [name.strip() for name in map(str, given) if plain(name) not in ("", NONE)]

    def likely_headers(self) -> list[str]:
        given = [name for role in (*USUAL, *LISTS) for name in self.names(role)]
        return given + [name for names in USUAL.values() for name in names]

    def settled(self, table: "Table", hints: Mapping[str, Any]) -> "Roles":
        """With all but the observation found. `hints` are the roles in an earlier log."""
        found, earlier = dict[str, Any](), Roles(**hints)
        for role in (*USUAL, *LISTS):
            for name in self.names(role):
                if not (role == "terminated" and plain(name) == LAST):
                    table.require(name)
        taken = {plain(name) for role in (*USUAL, "observation") for name in self.names(role)}
        for role, usual in USUAL.items():
            if getattr(self, role) is not None:
                continue
            hinted = earlier.names(role)
            if getattr(earlier, role) in (NONE, LAST) or (
                hinted and all(x in table for x in hinted)
            ):
                found[role] = getattr(earlier, role)
                continue
            free = (x for x in usual if plain(x) not in taken or x in STEP_NUMBERS)
            found[role] = next((table.header(name) for name in free if name in table), None)
        roles = replace(self, **found)
        if roles.action is None:
            roles = replace(roles, action=_matching(table, ACTED) or None)
        if not roles.names("action"):
            hint = suggest("action", table.headers)
            raise InputError(
                f"{table.name} has no column action. {hint + ' ' if hint.endswith('?') else ''}"
                f"Name it with --action. Its columns are: {listed(table.headers, 60)}."
            )
        roles._require_one_each()
        return roles

    def unclaimed(self, table: "Table") -> tuple[list[str], list[str]]:
        """The columns that look like what was known before each decision, and the others."""
        taken = {plain(name) for role in USUAL for name in self.names(role)}
        rest = [name for name in table.headers if plain(name) not in taken]
        if prefixed := [name for name in _matching(table, OBSERVED) if name in rest]:
            return prefixed, [name for name in rest if name not in prefixed]
        special = {plain(name) for names in USUAL.values() for name in names}
        kept = [
            name
            for name in rest
            if plain(name) in map(plain, self.names("category"))
            or not (plain(name) in special or IDENTIFIER.search(name) or AFTERWARDS.search(name))
        ]
        return kept, [name for name in rest if name not in kept]

    def _require_one_each(self) -> None:
        held: dict[str, str] = {}
        for role in ("observation", "action", "reward", "propensity", "terminated", "truncated"):
            for name in self.names(role):
                if plain(name) in held:
                    raise InputError(
                        f"{name} is given as both --{held[plain(name)]} and --{role}. Keep one."
                    )
                held[plain(name)] = role


def _matching(table: "Table", pattern: str) -> list[str]:
    return [name for name in table.headers if re.match(pattern, name, re.IGNORECASE)]
