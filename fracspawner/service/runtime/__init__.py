"""What the rest of the service stands on: transactions, the hub's API, logins and alerts."""
