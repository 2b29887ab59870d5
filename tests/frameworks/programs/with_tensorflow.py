"""What a student does with TensorFlow. Sizes are in MiB. No value of a kernel's is looked at."""

import time

import keras
import numpy
import tensorflow as tf

MIB = 2**20
held = []


def cards():
    found = tf.config.list_physical_devices("GPU")
    return [tf.config.experimental.get_device_details(each)["device_name"] for each in found]


def take(mib):
    with tf.device("/GPU:0"):
        held.append(tf.fill([mib * MIB // 4], 1.0))


def exhaust(piece_mib):
    for count in range(200):
        try:
            take(piece_mib)
        except tf.errors.ResourceExhaustedError as error:
            held.clear()
            return {"taken": count * piece_mib, "error": str(error)}
    raise AssertionError("it was never refused")


def train(xla=True):
    """Keras compiles with XLA unless it is told not to."""
    layers = [keras.layers.Conv2D(4, 3, activation="relu"), keras.layers.Flatten()]
    model = keras.Sequential([keras.Input((8, 8, 1)), *layers, keras.layers.Dense(10)])
    model.compile("sgd", "mse", jit_compile=xla)
    examples = numpy.ones((64, 8, 8, 1), "float32"), numpy.ones((64, 10), "float32")
    history = model.fit(*examples, epochs=2, verbose=0)
    devices = {weight.value.device.partition("device:")[2] for weight in model.weights}
    return {"epochs": len(history.history["loss"]), "devices": sorted(devices)}


def repeat(seconds):
    """Large products, so that the card is what limits it."""
    matrix, end = tf.ones((4096, 4096)), time.monotonic() + seconds
    while time.monotonic() < end:
        (matrix @ matrix @ matrix @ matrix)[0, 0].numpy()
