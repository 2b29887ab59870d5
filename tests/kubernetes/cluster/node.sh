#!/bin/sh
# A node's boot: node.sh enter FOLDER ADDRESS LABELS KUBECONFIG CONTROLLERS:CGROUP...
set -eu
stage=$1
shift

if [ "$stage" = enter ]; then
    for place in "$@"; do
        case $place in *:/sys/fs/cgroup/*) echo $$ >"${place#*:}/cgroup.procs" ;; esac
    done
    exec unshare --mount --pid --uts --ipc --cgroup --mount-proc --kill-child sh "$0" boot "$@"
fi

folder=$1 address=$2 labels=$3 kubeconfig=$4
shift 4

# Private first, so that what is shared from here on is shared with pods and not with the machine.
mount --make-rprivate /
mount --make-rshared /
mount --bind "$folder/run" /run
mount --bind "$folder/lib" /var/lib
mount --bind "$folder/log" /var/log
# On a disk, unpacking the images and deleting them again takes minutes.
mkdir /var/lib/containerd
mount -t tmpfs images /var/lib/containerd

umount --recursive --lazy /sys/fs/cgroup
mount -t tmpfs cgroups /sys/fs/cgroup
for place in "$@"; do
    controllers=${place%%:*}
    case $controllers in name=*) options=none,$controllers ;; *) options=$controllers ;; esac
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/${controllers#name=}"
done

# The kubelet would set these for the whole machine. It is shown plain files instead.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    [ -e "/proc/sys/${setting%=*}" ] || continue
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done

containerd --config "$folder/containerd.toml" &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
kubelet --config "$folder/kubelet.json" --kubeconfig "$kubeconfig" --node-ip "$address" \
    --hostname-override "$(basename "$folder")" --node-labels "$labels" &
# As the first process, the shell also reaps the orphans of containerd's shims.
wait
