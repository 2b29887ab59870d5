"""`fracspawner demo`: a whole hub on loopback, with everyone as one Unix user."""
