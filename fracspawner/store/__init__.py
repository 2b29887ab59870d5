"""The service's database: its tables, its transactions and the ledger."""
