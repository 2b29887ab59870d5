"""Jobs: detached commands in a user's own server, which run in order, one at a time.

Each job has a record in the home and a process of its own, its runner. Nothing here schedules the
GPU: a job waits for it as any process does. It needs only the standard library, except that
notebooks are executed by nbclient, which comes with jupyter_server.
"""
