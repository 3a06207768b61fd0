"""Any policy as a table: the chance of each action in each state."""

import inspect
import itertools
from typing import Any

import numpy as np

from gumption.api.algorithms import Algo
from gumption.api.evaluating import find_contestant
from gumption.core.errors import InputError
from gumption.core.observations import state_fields
from gumption.core.spec import Spec, require_same_spaces
from gumption.run.policy import Policy

STATES_AT_ONCE = 4096


def chances_of(given: Any, spec: Spec, legal: np.ndarray, algo: Algo | None) -> np.ndarray:
    """`given` is as for `eval`, or an action for each state, or such a table already."""
    if isinstance(given, np.ndarray | list):
        chances = _from_array(given, spec, legal.shape)
    elif (contestant := find_contestant(given, "best", algo)).policy:
        require_same_spaces(contestant.policy.spec, spec)
        chances = tabulate(contestant.policy, legal if spec.masked else None)
    elif rule := contestant.rule:
        if inspect.isclass(rule):
            raise InputError("A rule with memory has no value in a state. Score it with `eval`.")
        wants_mask, first = (
            "mask" in inspect.signature(rule).parameters,
            int(spec.observation.fields[0].low),
        )
        actions = [
            rule(spec.labels.state(first + state), **{"mask": mask.copy()} if wants_mask else {})
            for state, mask in enumerate(legal)
        ]
        chances = _from_array(actions, spec, legal.shape)
    else:
        return legal / legal.sum(1, keepdims=True)
    if (faulty := (chances * ~legal).any(1)).any():
        state = spec.labels.state(int(spec.observation.fields[0].low) + int(faulty.argmax()))
        raise InputError(
            f"In state {state!r} the policy takes an action that is not allowed there."
        )
    return chances


def tabulate(policy: Policy, legal: np.ndarray | None = None) -> np.ndarray:
    """With the states in the order that the tabular methods number them."""
    spec, policy = policy.spec, policy.by_numbers()
    if policy.remembers:
        raise InputError("A policy with memory has no value in a state. Score it with `eval`.")
    if getattr(policy.weights, "chances", None) is not None:
        chances = np.asarray(policy.weights.chances, float) * (True if legal is None else legal)
        return chances / np.maximum(chances.sum(1, keepdims=True), 1e-300)
    if state_fields(spec) != list(spec.observation.fields):
        raise InputError("A policy that observes its mask cannot be written as a table of states.")
    fields, (actions,) = spec.observation.fields, spec.actions.options
    options, choices = [count for field in fields for count in field.options], []
    for start in range(0, total := int(np.prod(options)), STATES_AT_ONCE):
        states = np.arange(start, min(total, start + STATES_AT_ONCE))
        digits = iter(np.unravel_index(states, options))
        columns = [
            np.column_stack(list(itertools.islice(digits, field.size))).reshape(-1, *field.shape)
            + field.low.astype(int)
            for field in fields
        ]
        taken = policy.act(
            spec.observation.assemble(columns), None if legal is None else legal[states]
        )
        choices.append(
            np.ravel(spec.action.fields[0].find(taken))
            - spec.action.fields[0].low.astype(int).item()
        )
    return (np.concatenate(choices)[:, None] == np.arange(actions)).astype(float)


def _from_array(given: Any, spec: Spec, shape: tuple[int, ...]) -> np.ndarray:
    if np.shape(given) == shape:
        chances = np.asarray(given, float)
        if (wrong := ~((chances >= 0).all(1) & np.isclose(chances.sum(1), 1))).any():
            state = spec.labels.state(int(wrong.argmax()))
            raise InputError(f"In state {state!r} the policy's probabilities do not sum to 1.")
        return chances
    if np.shape(given) != shape[:1]:
        raise InputError(
            f"A policy needs an action for each of the {shape[0]:,} states, or a {list(shape)} "
            "array of probabilities."
        )
    tidy = [spec.actions.tidy(spec.labels.action_number(action)) for action in given]
    return (spec.actions.encode(tidy).choices == np.arange(shape[1])).astype(float)
