#!/bin/sh
# The test engine's boot: engine.sh enter FOLDER CONTROLLERS:CGROUP...
set -eu
stage=$1 folder=$2
shift 2

if [ "$stage" = enter ]; then
    for place in "$@"; do echo $$ >"${place#*:}/cgroup.procs"; done
    exec unshare --mount --pid --uts --ipc --cgroup --mount-proc --kill-child \
        sh "$0" boot "$folder" "$@"
fi

# Private first, so that what is shared from here on is shared with containers and not the machine.
mount --make-rprivate /
mount --make-rshared /
# From here on, /var/run/docker.sock is this engine's own.
mount --bind "$folder/run" /run
mount -t tmpfs engine /var/lib

umount --recursive --lazy /sys/fs/cgroup
mount -t tmpfs cgroups /sys/fs/cgroup
for place in "$@"; do
    controllers=${place%%:*}
    case $controllers in name=*) options=none,$controllers ;; *) options=$controllers ;; esac
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/${controllers#name=}"
done

export PATH="$folder/bin:$PATH"
containerd --config "$folder/containerd.toml" &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
dockerd --config-file "$folder/daemon.json" &
# As the first process, the shell also reaps the orphans of containerd's shims.
wait
