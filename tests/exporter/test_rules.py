"""Each translated operation, against JAX itself."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

from gumption.exporter.graph import Graph
from gumption.exporter.rules import NoForm
from gumption.exporter.tracing import translate

W = np.random.default_rng(0).normal(size=(3, 2, 4, 5)).astype(np.float32)
FUNCTIONS = {
    "activations": lambda x: [jax.nn.gelu(x), jax.nn.gelu(x, False), jax.nn.silu(x), jax.nn.elu(x)],
    "softness": lambda x: [jax.nn.softplus(x), jax.nn.softmax(x, 0), jax.nn.log_softmax(x)],
    "arithmetic": lambda x: [x**3, x**-2, jnp.abs(x) ** 0.3, x % 0.7, jnp.sign(x), -jnp.sin(x)],
    "scalars": lambda x: [x - x.sum(), x / x.max(), jnp.clip(x, x[0, 0], 1), jnp.ceil(x).min()],
    "flags": lambda x: [
        (x > 0).any(0),
        (x < 1).all(),
        jnp.where(x > 0, x > 1, x != x[0]) ^ (x <= 0),
    ],
    "choices": lambda x: [x.argmax(0), x.argmin(), jnp.zeros(3).argmax() + (x > 0).sum(1)],
    "moves": lambda x: [x[::-1], x[1:, ::2].T, x[:, np.array([3, 0, 0])], jnp.tile(x, (2, 1)), *x],
    "look-ups": lambda x: [
        jnp.asarray(W)[x[0].argmax() % 3, :, x[1].argmin()],
        x[x[:, 0].argmax()],
        jnp.asarray(W)[:, 1, x.argmax(1)],
        jnp.take_along_axis(x, x.argmin(1)[:, None], 1),
    ],
    "joins": lambda x: [jnp.stack([x, W[:, 0, :, 0]], 1), jnp.hstack([x[:, :0], x, x[:, :1]])],
    "splits": lambda x: [*jnp.split(x, [1, 3], 1), jnp.broadcast_to(x[:, None], (3, 2, 4))],
    "pads": lambda x: [jnp.pad(x, ((1, 0), (0, 2))), jnp.pad(x, 1, "edge"), jnp.pad(x > 0, 1)],
    "products": lambda x: [x @ x.T, x[0] @ W[0, 0], jnp.einsum("abcd,ac->dab", W, x), x[0] @ x[1]],
    "unsigned": lambda x: [((x > 0).astype(np.uint32) * np.uint32(2**32 - 5)).sum(dtype=np.uint32)],
    "convolution": lambda x: jax.lax.conv_general_dilated(
        x[None, :, :, None] * W[:2, :1, :1, :4].reshape(2, 1, 1, 4),
        W,
        (1, 2),
        ((1, 0), (0, 1)),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    ),
    "constants": lambda x: [jax.lax.scan(lambda c, w: (c + w, c), 0.0, W[0, 0, 0])[1], x],
}


def through_onnx(function, batch):
    graph = Graph()
    results = translate(graph, function, graph.input("x", batch.shape[1:], batch.dtype))
    for index, result in enumerate(results if isinstance(results, list) else [results]):
        graph.output(f"y{index}", result)
    model = graph.model("", "0")
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": batch})


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_operation_gives_what_jax_does(name):
    batch = np.random.default_rng(1).normal(size=(5, 3, 4)).astype(np.float32)
    wanted = jax.tree.leaves(jax.jit(jax.vmap(FUNCTIONS[name]))(batch))
    for ours, theirs in zip(through_onnx(FUNCTIONS[name], batch), wanted, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        exact = ours.dtype.kind != "f"
        np.testing.assert_allclose(ours, theirs, rtol=0 if exact else 1e-4, atol=1e-5)


def test_what_has_no_form_matters_only_if_the_result_needs_it():
    batch = np.ones((2, 3), np.float32)
    assert through_onnx(lambda x: (jnp.sort(x), 2 * x)[1], batch)[0].tolist() == [[2] * 3] * 2
    with pytest.raises(NoForm, match="sort"):
        through_onnx(lambda x: 2 * jnp.sort(x), batch)
