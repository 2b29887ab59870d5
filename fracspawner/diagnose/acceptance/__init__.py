"""`make test-gpu`: the acceptance test of a real card, in parts that can be run alone.

It adds to the doctor's checks real programs, real models, the real agent, and the measurements
from which the defaults are set. Only the processes that it starts import anything but the
standard library, so a package that is missing costs just the checks that need it.
"""
