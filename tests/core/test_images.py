import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import gumption
from gumption.core.images import LONGEST_SIDE, Lens
from gumption.core.spaces import Space
from tests import helpers, tasks


@pytest.mark.parametrize(
    ("shape", "high", "axes"),
    [
        ((84, 84, 3), 1, (0, 1)),
        ((4, 84, 84), 1, (1, 2)),
        ((3, 60, 80), 1, (1, 2)),
        ((8, 8, 119), 1, (0, 1)),
        ((4, 96, 96, 3), 1, (1, 2)),
        ((4, 3, 60, 80), 1, (2, 3)),
        ((6, 7), 1, (0, 1)),
        ((32, 32), np.inf, (0, 1)),
        ((10, 7), np.inf, None),
        ((4, 100), 1, None),
        ((3, 3, 2), 1, None),
        ((500,), 1, None),
    ],
)
def test_an_image_is_known_by_its_shape(shape, high, axes):
    (field,) = Space.of("observation", spaces.Box(0, high, shape)).fields
    assert field.image == axes


@given(st.integers(5, 700), st.integers(129, 700), st.randoms())
def test_a_lens_loses_no_pixel(height, width, random):
    lens, image = Lens.shrinking((height, width), (0, 1)), np.zeros((height, width), np.uint8)
    image[random.randrange(height), random.choice([0, width - 1, random.randrange(width)])] = 1
    seen = lens(image)
    assert seen.shape == lens.seen and max(seen.shape) <= LONGEST_SIDE
    assert seen.sum() == 1


def test_a_lens_takes_the_mean_of_each_block():
    image, lens = np.arange(2 * 257.0).reshape(2, 257, 1), Lens.shrinking((2, 257, 1), (0, 1))
    assert lens(image)[0, [0, 1, -1], 0].tolist() == pytest.approx([1, 4, (255 + 256 + 256) / 3])
    np.testing.assert_allclose(lens(jnp.array(image), jnp), lens(image), rtol=1e-6)


@pytest.mark.parametrize("backend", ["python", "compiled"])
def test_a_large_image_is_shrunk_inside_the_policy_but_not_for_a_rule(backend):
    task, shapes = tasks.Spot(shape=(16, 260)), set()
    env = task.on(backend)
    run = helpers.train(env, steps=3000, eval_episodes=20)
    assert run.return_mean > 0.8
    policy = gumption.load(run.path)
    assert [policy.act(task.observe(np, 0, draw)) for draw in (0.1, 0.9)] == [0, 1]
    with pytest.raises(gumption.InputError, match=r"declares \(16, 260\)"):
        policy.act(np.zeros((16, 87), np.uint8))
    with pytest.raises(gumption.InputError, match="not all whole numbers from 0 to 255"):
        policy.act(np.full((16, 260), 0.5))
    gumption.eval(lambda obs: shapes.add(obs.shape) or 0, env=env, episodes=1)
    assert shapes == {(16, 260)}
