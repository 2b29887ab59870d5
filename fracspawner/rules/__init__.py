"""The rules, as plain functions that do no I/O and are given the time."""
