"""A database of each released schema, as SQL. They are never edited."""
