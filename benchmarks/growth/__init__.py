"""One person's large action must not hold up another's start, nor cost more than its size."""
