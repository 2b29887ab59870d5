"""The spawn page, on which a user picks a profile."""
