"""Reads the hub's configuration, and adds the roles that fracspawner needs to it."""
