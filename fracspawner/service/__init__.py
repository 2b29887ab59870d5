"""The hub-managed service, which takes every decision and is the only writer of its database.

Functions that take a `Tx` hold the logic and do no other I/O. `TransactionRunner` runs them off the
event loop, for the routes in `api` and the work in `loops`. `.importlinter` orders the folders.
"""
