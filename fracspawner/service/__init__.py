"""The hub-managed service, which takes every decision and is the only writer of its database.

Functions that take a `Tx` hold the logic and do no other I/O. `Books` runs them off the event loop,
for the handlers in `api` and `pages` and for the loops in `loops`.
"""
