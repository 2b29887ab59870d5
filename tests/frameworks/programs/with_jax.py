"""What a student does with JAX. Sizes are in MiB. No value that a kernel gives is looked at."""

import time

import jax
import jax.numpy as jnp

MIB = 2**20
held = []


def _devices(tree):
    arrays = jax.tree.leaves(jax.block_until_ready(tree))
    return sorted({f"{each.device.platform}:{each.device.id}" for each in arrays})


def cards():
    return [device.device_kind for device in jax.devices()]


def take(mib):
    held.append(jnp.zeros(mib * MIB, "uint8").block_until_ready())


def exhaust(piece_mib):
    for count in range(200):
        try:
            take(piece_mib)
        except Exception as error:
            held.clear()
            return {"taken": count * piece_mib, "error": str(error)}
    raise AssertionError("it was never refused")


def _loss(weights, images):
    features = jax.nn.relu(jax.lax.conv(images, weights["filters"], (1, 1), "SAME"))
    return jnp.square(features.reshape(len(images), -1) @ weights["head"]).mean()


@jax.jit
def _step(weights, images):
    gradients = jax.grad(_loss)(weights, images)
    return jax.tree.map(lambda weight, gradient: weight - 0.1 * gradient, weights, gradients)


def train(steps=3):
    weights = {"filters": jnp.ones((8, 3, 3, 3)), "head": jnp.ones((8 * 16 * 16, 10))}
    for _ in range(steps):
        weights = _step(weights, jnp.ones((4, 3, 16, 16)))
    return _devices(weights)


def compile_convolution():
    """XLA times each of cuDNN's engines, and each run of this one takes 22 ms."""
    shapes = [
        jax.ShapeDtypeStruct(shape, "float32") for shape in [(16, 256, 32, 32), (256, 256, 9, 9)]
    ]
    jax.jit(lambda *both: jax.lax.conv(*both, (1, 1), "SAME")).lower(*shapes).compile()


_square = jax.jit(lambda matrix: matrix @ matrix)


def repeat(seconds):
    """Large products, so that the card is what limits it."""
    matrix, end = _square(jnp.ones((4096, 4096))), time.monotonic() + seconds
    while time.monotonic() < end:
        _square(_square(_square(matrix))).block_until_ready()
