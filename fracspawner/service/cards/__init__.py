"""The cards that the service holds, and what their agents report."""
