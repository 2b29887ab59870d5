"""What runs inside a user's pod. It needs only the standard library, and the user's own Python."""
