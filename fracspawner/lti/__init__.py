"""Learning Tools Interoperability: how a learning platform tells us who is in its courses.

jupyterhub-ltiauthenticator verifies each launch. This package reads what the launch says, passes
it from the hub to the service, and asks the platform for a course's members.
"""
