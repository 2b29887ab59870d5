"""The ways to run servers. Each folder has both halves of one: a fleet, which gets cards for the
service, and a spawner class, which starts a server in a slice of one.
"""
