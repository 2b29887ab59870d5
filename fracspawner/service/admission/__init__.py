"""Whether a server may start, what a user is offered, and what a server is told."""
