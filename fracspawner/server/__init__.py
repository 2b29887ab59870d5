"""The Jupyter Server extension: joins what only this server knows with the service's answer.

It runs in users' images, so it needs only jupyter_server and the standard library.
"""
