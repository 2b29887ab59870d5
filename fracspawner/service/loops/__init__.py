"""The work that the service repeats by itself, with no request to prompt it."""
