"""Scheduled labs.

A lab is one date; a weekly one is several rows. `schedule` and `booking` make and change them. From
its warm-up to its end each seat has a lease, which keeps its place whether or not a server runs.
`timetable` says how it fits its pools, and `spilling` moves seats from one pool to the next.
`rounds` works out from the database alone what is due, so a restart neither skips nor repeats a
step. `loops.labs` asks the hub for the starts. Seats are stopped like any other lease.
"""
