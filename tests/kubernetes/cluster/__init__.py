"""A real two-node Kubernetes cluster for tests, in which only the cards are simulated.

It lives in a network namespace with no way out, reads no kubeconfig but its own, changes nothing
machine-wide, and leaves nothing behind but the downloads in `.tools/`.
"""
