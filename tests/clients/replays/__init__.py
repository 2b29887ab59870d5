"""The driver calls that frameworks make to size and take memory, in the order that they make them.

Anything built on NVIDIA's CUDA runtime needs the driver's private tables, which the simulator
lacks. So these stand in for the frameworks, and `fracspawner doctor` runs the real ones on a card.
Each module is a program that prints what it saw as JSON.
"""
