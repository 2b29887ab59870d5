"""The driver calls with which vLLM and CuPy size and take memory, in the order that they make them.

Neither runs on the simulator: vLLM needs a model's real outputs, and CuPy has NVIDIA's runtime
linked into it. tests/frameworks runs those that do. `sizing` prints what it saw as JSON.
"""
