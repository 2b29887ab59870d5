"""The hub of compose.yaml."""

import os

import fracspawner

c = get_config()  # noqa: F821

c.JupyterHub.hub_ip = "0.0.0.0"
c.JupyterHub.hub_connect_ip = "hub"
# The hub ends the process that an old file names, and here it sees all of the machine's.
c.ConfigurableHTTPProxy.pid_file = "/run/proxy/pid"

# For a first try: whoever has the password can log in as any student. Replace it for a real class.
c.JupyterHub.authenticator_class = "shared-password"
c.SharedPasswordAuthenticator.user_password = os.environ["USER_PASSWORD"]
c.SharedPasswordAuthenticator.admin_password = os.environ["ADMIN_PASSWORD"]
c.Authenticator.allow_all = True
c.Authenticator.admin_users = {"admin"}

c.JupyterHub.spawner_class = "dockerspawner.DockerSpawner"
c.DockerSpawner.image = os.environ["NOTEBOOK_IMAGE"]
c.DockerSpawner.network_name = "fracspawner"
c.DockerSpawner.volumes = {"jupyterhub-user-{username}": "/home/jovyan"}
c.DockerSpawner.remove = True
c.Spawner.http_timeout = 120

fracspawner.configure(c, "/etc/jupyterhub/fracspawner.yaml")
