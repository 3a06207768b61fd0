"""Scores a model where gumption and JAX are not installed: MODEL ENV EPISODES."""

import importlib.util
import json
import runpy
import sys
from pathlib import Path

import ale_py
import gymnasium

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/onnx_policy.py"


def main(model: str, env: str, episodes: int) -> None:
    assert not any(map(importlib.util.find_spec, ("gumption", "jax", "onnx")))
    gymnasium.register_envs(ale_py)
    file, _, name = env.rpartition(":")
    built = runpy.run_path(file)[name]() if file else gymnasium.make(name)
    print(json.dumps({"returns": runpy.run_path(str(EXAMPLE))["play"](model, built, episodes)}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
