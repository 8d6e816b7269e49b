#!/usr/bin/env bash
# Proves `tailcost fleet --allow-reboot` against a QEMU guest with a disk: a kernel is installed, booted once for
# each replicate and removed; one that panics falls back; and the host ends as it began. Run it as root.
#
# bench/fleet-reboot.sh TAILCOST MIRROR SUITE KERNEL_PACKAGE
# The package must be in that suite, and not be the suite's usual cloud kernel.
set -euo pipefail

tailcost=$(realpath "$1") mirror=$2 suite=$3 package=$4
"$(dirname "$0")/../scripts/setup" disk
PATH=$PATH:/usr/sbin
work=$(mktemp -d)
trap 'kill "${qemu:-}" 2>/dev/null || true; rm -rf "$work"' EXIT
cd "$work"
port=$((20000 + RANDOM % 10000))
uuid=0c057000-0000-4000-8000-000000000001

debootstrap --variant=minbase --include=busybox,openssh-server,python3,sudo,grub-pc-bin,grub2-common,tiny-initramfs,kmod \
    "$suite" root "$mirror" >debootstrap.log
echo "UUID=$uuid / ext4 defaults 0 0" >root/etc/fstab
# The guest has no network beyond its SSH port, so the trial kernel waits in apt's cache. Both kernels get the same
# few modules, and a minimal init spares the emulator a whole distribution's boot.
mkdir -p root/etc/tiny-initramfs
printf 'AUTO_MODULES=no\nINCLUDE_MODULES=virtio_pci,virtio_blk\n' >root/etc/tiny-initramfs/tiny-initramfs.conf
chroot root apt-get install -y -qq --no-install-recommends linux-image-cloud-amd64 >>debootstrap.log 2>&1
chroot root apt-get install -y -qq --no-install-recommends --download-only "$package" >>debootstrap.log 2>&1
own=$(basename root/boot/vmlinuz-* | sed 's/vmlinuz-//')
ln -sf /bin/busybox root/sbin/init
printf '#!/bin/sh\nexec busybox reboot\n' >root/sbin/shutdown
chmod +x root/sbin/shutdown
cat >root/etc/inittab <<'END'
::sysinit:/bin/sh -c 'mount -t proc proc /proc; busybox mount -o remount,rw /; mount -t sysfs sysfs /sys; mkdir -p /dev/pts /run/sshd; mount -t devpts devpts /dev/pts'
::sysinit:/bin/sh -c 'modprobe virtio_net; busybox ifconfig lo up; busybox ifconfig eth0 10.0.2.15 netmask 255.255.255.0'
::respawn:/usr/sbin/sshd -D
::shutdown:/bin/busybox mount -o remount,ro /
END
ssh-keygen -q -t ed25519 -N '' -f key
install -D -m 600 key.pub root/root/.ssh/authorized_keys

# This configuration serves until installing a kernel makes Debian generate the real one, which needs the disk.
mkdir -p root/boot/grub
printf 'GRUB_TERMINAL=console\nGRUB_TIMEOUT=0\n' >root/etc/default/grub
cp -r root/usr/lib/grub/i386-pc root/boot/grub/
chroot root grub-editenv /boot/grub/grubenv create
cat >root/boot/grub/grub.cfg <<END
load_env
if [ "\$next_entry" ]; then set default="\$next_entry"; set next_entry=; save_env next_entry; else set default=0; fi
set timeout=0
menuentry newest {
  linux /vmlinuz root=/dev/vda console=ttyS0 quiet cryptomgr.notests
  initrd /initrd.img
}
if [ -f /boot/grub/custom.cfg ]; then source /boot/grub/custom.cfg; fi
END
chroot root grub-mkimage -O i386-pc -p '(hd0)/boot/grub' -o /core.img biosdisk ext2
cat root/usr/lib/grub/i386-pc/lnxboot.img root/core.img >grub.img
mke2fs -q -t ext4 -O ^metadata_csum_seed -U $uuid -d root disk.img 3G
rm -rf root

# Each reboot starts a new QEMU, so that no emulated state survives it.
(
    trap 'kill $!; exit' TERM
    while true; do
        qemu-system-x86_64 -m 1536 -display none -no-reboot -serial file:console.log -kernel grub.img \
            -drive file=disk.img,format=raw,if=virtio,cache=unsafe \
            -nic "user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:$port-:22" &
        wait $!
    done
) &
qemu=$!
ssh_options="-i $work/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR"
in_guest() {
    # shellcheck disable=SC2086 # The options are several words.
    ssh $ssh_options -o ConnectTimeout=5 -p $port root@127.0.0.1 "$@"
}
state() {
    in_guest 'uname -r; cat /proc/cmdline | grep -c tailcost.once; ls /boot/vmlinuz-* /boot/grub/*.cfg; ls /var/tmp /var/lib | md5sum'
}
for _ in $(seq 40); do in_guest true 2>/dev/null && break; sleep 3; done
before=$(state) || { tail console.log; exit 1; }

inventory() {
    echo "guest ansible_host=127.0.0.1 ansible_port=$port ansible_user=root ansible_ssh_common_args='$ssh_options'" \
        "ansible_python_interpreter=/usr/bin/python3 ansible_pipelining=true ansible_timeout=60 $*" >hosts.ini
}
for task in drain undrain; do
    printf -- '- ansible.builtin.shell: echo %s >> %s/order\n  delegate_to: localhost\n' $task "$work" >$task.yml
done
fleet() {
    "$tailcost" fleet -i hosts.ini --out results "$@" -- chain --kind direct --hops 1 --max-time 0.5
}

SECONDS=0
echo "== Without --allow-reboot, nothing happens"
inventory "tailcost_kernel_package=$package tailcost_kernel_cmdline=mitigations=off"
fleet && exit 1
echo "== $package with mitigations=off, twice. The times are emulated, and mean nothing."
fleet --allow-reboot --boots 2 --drain drain.yml --undrain undrain.yml || { tail -n 30 results/ansible.log console.log; exit 1; }
grep -q '"cmdline": "mitigations=off"' results/guest.json
grep -q '"boots": 2' results/guest.json
grep -qF "\"kernel\": \"$own\"" results/guest.json && exit 1
[[ $(xargs <order) == "drain undrain" && $(state) == "$before" ]]
echo "== A boot that panics falls back"
inventory "tailcost_kernel_cmdline='init=/bin/false panic=1'"
fleet --allow-reboot && exit 1
[[ $(state) == "$before" ]]
echo "All held, in $SECONDS s."
