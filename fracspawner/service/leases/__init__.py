"""Leases from the waiting line to their end: their states, places and automatic stops."""
