"""What a user is really running on. It needs no hub and no slice, and names no other person."""
