"""What a worker can be asked to do. Probes report what happened, and leave judging to the caller.

Their arguments and results are JSON. What one probe takes stays taken for the next.
"""
