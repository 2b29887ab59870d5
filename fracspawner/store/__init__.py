"""The service's database: its tables, transactions, migrations and backups."""
