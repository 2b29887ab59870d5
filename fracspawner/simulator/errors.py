"""The simulator's one kind of error."""

from fracspawner.errors import UserError


class SimulatorError(UserError):
    """Simulated cards cannot be made or opened."""
