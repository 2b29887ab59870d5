"""What `fracspawner check` tells a user, and what `fracspawner doctor` tells an admin.

Standard library only, since both run in users' images and on machines with nothing installed.
CUDA and HIP are called only in child processes, so a driver that hangs or crashes costs one answer.
"""
