#!/bin/sh
# Boots systemd with the units in a folder and no others: systemd.sh enter UNITS CGROUP
# It has namespaces of its own, and nothing that it changes in /etc or /run is kept.
set -eu
stage=$1 units=$2 cgroup=$3

if [ "$stage" = enter ]; then
    echo $$ >"$cgroup/cgroup.procs"
    exec unshare --mount --propagation private --pid --uts --ipc --cgroup --mount-proc \
        --kill-child sh "$0" boot "$units" "$cgroup"
fi

mount -t tmpfs -o mode=755,noexec run /run
mkdir /run/etc /run/etc.work
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc.work etc /etc
mount -t tmpfs log /var/log

# As the first process it would tune the kernel, and write to the machine's console.
mount --bind -o ro /proc/sys /proc/sys
mount -o remount,bind,ro /sys
[ ! -e /dev/console ] || mount --bind /dev/null /dev/console
umount --recursive --lazy /sys/fs/cgroup
mount -t cgroup2 cgroup /sys/fs/cgroup
mount --make-rshared /

exec env -i container=test SYSTEMD_UNIT_PATH="$units:/run/systemd/transient" \
    SYSTEMD_GENERATOR_PATH=/nonexistent SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/nonexistent \
    /lib/systemd/systemd --system --unit=basic.target --default-standard-output=null
