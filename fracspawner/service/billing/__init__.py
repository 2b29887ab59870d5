"""Credits: the ledger, balances, grants, refunds and statements."""
