"""The agent that runs beside each card.

Importing this package imports nothing else, so that `driver` stays usable from a plain install.
"""
