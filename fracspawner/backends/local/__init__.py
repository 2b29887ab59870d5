"""Servers on the hub's own machine and its cards, as plain processes or as systemd units."""
