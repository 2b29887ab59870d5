"""The probes for AMD's cards. A worker for such a card runs these in place of their namesakes."""
