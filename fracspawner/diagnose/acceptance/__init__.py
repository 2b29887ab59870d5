"""`make test-gpu`: the acceptance test of a real card, in parts that can be run alone."""
