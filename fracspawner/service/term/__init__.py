"""The end of a term: archiving a course, copying it to the next, and deleting what was not used."""
