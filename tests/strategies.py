"""Nested spaces with odd types, bounds and starts."""

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st

shapes = st.sampled_from([(), (1,), (3,), (2, 2)])
starts = st.integers(-9, 9)


@st.composite
def boxes(draw):
    dtype = draw(
        st.sampled_from([np.float16, np.float32, np.float64, np.int64, np.uint8, np.bool_])
    )
    bounds = {
        "f": [(-1, 1), (0.1, 0.3), (-1e-3, 3e3), (7, 7)],
        "i": [(-5, 5), (0, 10**12)],
        "u": [(0, 255), (3, 4)],
        "b": [(0, 1)],
    }
    low, high = draw(st.sampled_from(bounds[np.dtype(dtype).kind]))
    return spaces.Box(low, high, draw(shapes), dtype)


@st.composite
def multi_discretes(draw):
    shape = draw(st.sampled_from([(1,), (3,), (2, 2)]))
    counts = np.resize(draw(st.lists(st.integers(1, 5), min_size=1, max_size=4)), shape)
    return spaces.MultiDiscrete(counts, start=np.full(shape, draw(starts)))


nested_spaces = st.recursive(
    boxes()
    | multi_discretes()
    | st.builds(spaces.Discrete, st.integers(1, 6), start=starts)
    | st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zab"), inner, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)
