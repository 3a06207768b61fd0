"""Fitted Q evaluation (Le, Voloshin and Yue, 2019, arXiv:1903.08738).

Learn the policy's action values from logged steps, bootstrapping from what the policy would do
next, and average them over the episodes' first observations. Several networks each give the
episodes other random weights (Hao et al., 2021, arXiv:2102.03607), and their spread is the error.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import stdtrit

from gumption.algorithms.scales import Scales
from gumption.core.observations import take_rows
from gumption.core.records import Action, Obs
from gumption.core.signals import stop_if_signalled
from gumption.core.spec import Spec
from gumption.data.log import Log
from gumption.estimators.intervals import Estimated, effective_size, mean_of
from gumption.estimators.models import UPDATES_AT_ONCE, fit_behaviour, in_parts, log_chances
from gumption.estimators.targets import Target
from gumption.estimators.verdict import Findings, unfamiliar_share
from gumption.memory.archive import Archive
from gumption.nets.critic import Critic
from gumption.nets.mlp import normed_relu
from gumption.nets.torso import Torso
from gumption.ops.descent import Trainable, move_towards, trainable
from gumption.run.randomness import Purpose, derive_key

MEMBERS, HIDDEN, RATE, TARGET_RATE = 5, (64, 64), 2e-3, 0.2
FEWEST_EPISODES, NEAR = 10, 0.25


class Member(NamedTuple):
    torso: Torso
    critic: Critic


class Problem(NamedTuple):
    archive: Archive
    scales: Scales
    planned: Action
    episode: Array
    weights: Float[Array, "member episode"]
    gamma: Array
    bounds: Array
    """On any scaled value."""


State = tuple[Trainable[Member], Member]


def judge_episodes(log: Log, target: Target, wanted: np.ndarray, gamma: float) -> Findings:
    """From the episodes whose rows are `wanted`."""
    spec, (obs, _), logged = log.spec, log.obs(), log.action()
    rows, starts = np.flatnonzero(wanted), np.flatnonzero(wanted & log.first)
    archive = Archive.of(log, obs, logged, wanted & log.complete)
    behaviour, reward = fit_behaviour(spec, archive, gamma), log.require_rewards("estimate")[rows]
    all_end = int(log.terminated[rows].sum()) == len(starts)
    longest = int(np.bincount(log.episode[rows]).max())
    reach = 1 / (1 - gamma) if gamma < 1 else 2.0 * longest
    ends = np.array([min(0, reward.min()), max(0, reward.max())]) * (1 if log.one_step else reach)
    scales = behaviour.scales
    weights = np.random.default_rng(0).exponential(size=(MEMBERS, log.episodes))
    bounds = (ends - float(scales.origin)) / float(scales.unit)
    planned = target.action._replace(values=np.clip(target.action.values, -1, 1))
    problem = Problem(
        *jax.device_put((archive, scales, planned, log.episode, weights, gamma, bounds))
    )
    beginnings = take_rows(obs, starts), _at(planned, starts)

    def values(state: State) -> np.ndarray:
        return in_parts(partial(_start_values, state[0].net, scales), *beginnings).astype(float)

    horizon = min(reach, longest) if all_end else reach
    rounds = math.ceil(min(max(2000, 150 * horizon), 40_000) / UPDATES_AT_ONCE)
    state, earlier = _begin(spec), 0.0
    for done in range(rounds):
        stop_if_signalled()
        earlier = values(state).mean() if done == 3 * rounds // 4 else earlier
        state = _improve(state, problem, done * UPDATES_AT_ONCE, rounds * UPDATES_AT_ONCE)
    final = values(state)
    margin = math.hypot(
        stdtrit(MEMBERS - 1, 0.975) * final.mean(0).std(ddof=1) * math.sqrt(1 + 1 / MEMBERS),
        1.96
        * final.mean(1).std()
        / math.sqrt(len(starts)),  # from where episodes happened to begin
    )
    value = float(final.mean())
    margin = float(margin + abs(value - earlier))  # and whatever has yet to settle

    obs, done_there, would = take_rows(obs, rows), _at(logged, rows), _at(target.action, rows)
    likeness = (done_there.choices == would.choices).all(1) * np.exp(
        -0.5
        * np.sum((done_there.values - would.values) ** 2, 1)
        / max(1, would.values.shape[1])
        / NEAR**2
    )
    if not spec.actions.continuous:
        likeness /= np.maximum(np.exp(log_chances(behaviour, obs, done_there)), 0.01)
    returns = log.returns(gamma)[log.episode[starts]]
    comparable = all_end or gamma**longest < 0.01
    findings = Findings(
        {"dm" if log.one_step else "fqe": Estimated(value, value - margin, value + margin)},
        effective_size(likeness) if likeness.sum() >= 1 else 0.0,
        mean_of(returns, returns.min(), returns.max()) if comparable else None,
    )
    findings.check_size()
    findings.check_familiar(unfamiliar_share(spec, behaviour, obs, done_there, would))
    if len(starts) < FEWEST_EPISODES:
        findings.objections.append(
            f"{len(starts)} episodes are too few for an interval; it takes {FEWEST_EPISODES}."
        )
    findings.cautions.append(
        "This rests on a fitted model, and on the observation having all that matters to the "
        "outcome. The interval covers chance, and not that model's bias."
    )
    if not all_end:
        findings.cautions.append("Episodes that were cut short are valued as if they went on.")
    return findings


def _at(action: Action, rows: np.ndarray) -> Action:
    return Action(action.choices[rows], action.values[rows])


def _values(members: Member, scales: Scales, obs: Obs, action: Action) -> Array:
    return jax.vmap(lambda each: each.critic(each.torso(scales.encoder, obs), action))(members)


@jax.jit
def _start_values(members: Member, scales: Scales, obs: Obs, action: Action) -> Array:
    return scales.value(_values(members, scales, obs, action)).T


@partial(jax.jit, static_argnums=0)
def _begin(spec: Spec) -> State:
    def member(key: Array) -> Member:
        torso = Torso(spec, "auto", key, beside_actions=True)
        return Member(torso, Critic([torso.width, *HIDDEN], spec.actions, key, normed_relu))

    members = jax.vmap(member)(jax.random.split(derive_key(0, Purpose.INIT, 0), MEMBERS))
    return trainable(members), members


@jax.jit
def _improve(state: State, problem: Problem, start: Array, updates: Array) -> State:
    archive, scales = problem.archive, problem.scales

    def update(done: Array, state: State) -> State:
        members, slow = state
        size = 32 if members.net.torso.towers else 128
        batch = archive.sample(derive_key(0, Purpose.LEARN, done), size, gamma=1.0)
        planned = _at(problem.planned, archive.rows.following[batch.slot])
        future = jnp.clip(_values(slow, scales, batch.next_obs, planned), *problem.bounds)
        discount = problem.gamma * batch.discount
        targets = scales.reward(batch.reward, discount) + discount * future
        weights = problem.weights[:, problem.episode[batch.slot]]

        def loss(net: Member) -> Array:
            return jnp.mean(
                weights * (_values(net, scales, batch.obs, batch.action) - targets) ** 2
            )

        members = members.descend(jax.grad(loss)(members.net), RATE * (1 - done / updates) ** 2)
        return members, move_towards(slow, members.net, TARGET_RATE)

    return jax.lax.fori_loop(start, start + UPDATES_AT_ONCE, update, state)
