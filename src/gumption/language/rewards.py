"""Where a completion's reward comes from: the user's function, or a reward model."""

import copy
import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Array

from gumption.core.errors import InputError
from gumption.data.dialogues import Example
from gumption.language.pretrained import Pretrained
from gumption.language.texts import Passage, Texts, pieces, tokens_at_once
from gumption.nets.transformer import Transformer

LARGEST_REWARD = 1e15


class Reward(Protocol):
    def check(self, example: Example, room: int) -> None:
        """Refuse now a prompt whose completions could not be rewarded later."""

    def __call__(self, examples: Sequence[Example], completions: Sequence[str]) -> list[float]:
        """NaN for one that is to be left out."""


class FunctionReward:
    """Of `(prompt, completion)`. It also gets whichever of a line's other keys it names."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function, self._name = function, name
        try:
            self._signature = inspect.signature(function)
            self._signature.bind_partial("prompt", "completion")
        except (TypeError, ValueError):
            raise InputError(f"{name} must be a function of (prompt, completion).") from None
        parameters = list(self._signature.parameters.values())
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._names = [each.name for each in parameters]

    def check(self, example: Example, room: int) -> None:
        try:
            self._signature.bind("prompt", "completion", **self._columns(example))
        except TypeError as error:
            raise InputError(f"for this line, {self._name} is {error}") from None

    def __call__(self, examples: Sequence[Example], completions: Sequence[str]) -> list[float]:
        rewards = []
        for example, completion in zip(examples, completions, strict=True):
            prompt, columns = copy.deepcopy((example.prompt, self._columns(example)))
            given = self._function(prompt, completion, **columns)
            rewards.append(read_reward(given, f"For line {example.line:,}, {self._name}"))
        return rewards

    def _columns(self, example: Example) -> dict[str, Any]:
        return {
            key: value
            for key, value in example.columns.items()
            if key not in self._names[:2] and (self._takes_any or key in self._names)
        }


class ModelReward:
    """It reads text, so its tokenizer need not be the policy's."""

    def __init__(self, model: Pretrained) -> None:
        self.model = model

    def check(self, example: Example, room: int) -> None:
        length = len(self.model.chat.prompt(example.prompt, example.tools)) + room
        if length > (context := self.model.design.context):
            raise InputError(
                f"it is too long for the reward model: with max_new_tokens it has {length:,} "
                f"tokens, and that model's context is {context:,}"
            )

    def __call__(self, examples: Sequence[Example], completions: Sequence[str]) -> list[float]:
        model, groups, scores = self.model, [], np.zeros(len(examples))
        for example, text in zip(examples, completions, strict=True):
            reply = (
                text
                if isinstance(example.prompt, str)
                else [{"role": "assistant", "content": text}]
            )
            passage = model.chat.passage(example.prompt, reply, example.tools)
            groups.append([Passage.awaiting(scored_tokens(passage, model))])
        for places, texts in pieces(groups, 4 * tokens_at_once()):
            scores[places] = _score(model.loaded.net, model.loaded.head, texts)[: len(places), 0]
        fits = [len(group[0].tokens) <= model.design.context + 1 for group in groups]
        return np.where(fits, scores, math.nan).tolist()


def scored_tokens(passage: Passage, model: Pretrained) -> np.ndarray:
    """Up to the last that is not the padding token, which is where `transformers` reads a score."""
    (real,) = (passage.tokens != model.config.get("pad_token_id")).nonzero()
    return passage.tokens[: real.max(initial=0) + 1]


def read_reward(given: Any, source: str) -> float:
    if given is None:
        return math.nan
    number = given.item() if getattr(given, "shape", None) in ((), (1,)) else given
    if not isinstance(number, numbers.Real) or not abs(float(number)) <= LARGEST_REWARD:
        raise InputError(
            f"{source} gave the reward {given!r:.80}. Return one finite number within ±1e15, or "
            "None to leave the sample out."
        )
    return float(number)


@jax.jit
def _score(net: Transformer, head: Array, texts: Texts) -> Array:
    return texts.at_the_end(texts.read_by(net)[0]) @ head
