"""A JAX convnet, whose first step has XLA time its candidate kernels on the card."""

from __future__ import annotations

import time
from typing import Any

import jax
import numpy

from fracspawner.diagnose.probes.serve import Missing

_STEPS = 24
_CHANNELS = (3, 32, 64, 128)


def convnet() -> dict[str, Any]:
    if jax.default_backend() != "gpu":
        raise Missing("JAX finds no card: pip install 'jax[cuda13]', or cuda12 on an older driver")
    # By default the candidates round differently, and the losses would depend on which one won.
    jax.config.update("jax_default_matmul_precision", "highest")
    random = numpy.random.default_rng(0)
    shapes = [(_CHANNELS[i + 1], _CHANNELS[i], 3, 3) for i in range(3)] + [(_CHANNELS[-1] * 16, 10)]
    weights, images, labels = jax.device_put(
        (
            [random.standard_normal(shape, "float32") / 20 for shape in shapes],
            random.standard_normal((64, 3, 32, 32), "float32"),
            numpy.eye(10, dtype="float32")[random.integers(10, size=64)],
        )
    )
    step, losses, ends_at = jax.jit(_step), [], [time.perf_counter()]
    for _ in range(_STEPS):
        weights, loss = step(weights, images, labels)
        losses.append(float(loss))
        ends_at.append(time.perf_counter())
    return {"losses": losses, "first_step_s": ends_at[1] - ends_at[0]}


def _step(weights: Any, images: Any, labels: Any) -> tuple[Any, Any]:
    loss, slopes = jax.value_and_grad(_loss)(weights, images, labels)
    return jax.tree.map(lambda weight, slope: weight - 0.01 * slope, weights, slopes), loss


def _loss(weights: Any, images: Any, labels: Any) -> Any:
    for kernel in weights[:-1]:
        images = jax.nn.relu(jax.lax.conv(images, kernel, (2, 2), "SAME"))
    scores = images.reshape(len(images), -1) @ weights[-1]
    return -(jax.nn.log_softmax(scores) * labels).sum(axis=1).mean()
