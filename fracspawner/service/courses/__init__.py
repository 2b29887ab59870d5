"""Courses and funds, who is in each course, and what each person may do."""
