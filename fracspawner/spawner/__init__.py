"""The hub's side: it shows the form, asks the service for a lease, applies it and releases it."""
