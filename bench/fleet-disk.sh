#!/usr/bin/env bash
# Makes a Debian host for bench/fleet-reboot.sh in the current folder: disk.img, which boots through Debian's own
# GRUB under BIOS and UEFI; key, for root's SSH; and trial.deb. Run it as root.
#
# bench/fleet-disk.sh MIRROR SUITE OWN_KERNEL TRIAL_KERNEL
set -euo pipefail

mirror=$1 suite=$2 own=$3 package=$4
uuid=0c057000-0000-4000-8000-000000000001

packages=busybox,openssh-server,python3,sudo,kmod,tiny-initramfs,dosfstools,grub-pc-bin,grub-efi-amd64-bin,grub2-common
debootstrap --variant=minbase --include=$packages "$suite" root "$mirror" >debootstrap.log
echo "UUID=$uuid / ext4 defaults 0 0" >root/etc/fstab
# Both kernels get the same few modules, and a minimal init spares the emulator a whole distribution's boot.
mkdir -p root/etc/tiny-initramfs
printf 'AUTO_MODULES=no\nINCLUDE_MODULES=virtio_pci,virtio_blk\n' >root/etc/tiny-initramfs/tiny-initramfs.conf
chroot root apt-get install -y -qq --no-install-recommends "$own" >>debootstrap.log 2>&1
# The guest has no network beyond its SSH port, so the trial kernel waits in apt's cache.
chroot root apt-get install -y -qq --no-install-recommends --download-only "$package" >>debootstrap.log 2>&1
cp "root/var/cache/apt/archives/${package}_"*.deb trial.deb

ln -sf /bin/busybox root/sbin/init
printf '#!/bin/sh\nexec busybox reboot\n' >root/sbin/shutdown
cat >root/etc/start <<'END'
#!/bin/sh
mount -t proc proc /proc
busybox mount -o remount,rw /
mount -t sysfs sysfs /sys
mkdir -p /dev/pts /run/sshd
mount -t devpts devpts /dev/pts
modprobe virtio_net
busybox ifconfig lo up
busybox ifconfig eth0 10.0.2.15 netmask 255.255.255.0
END
cat >root/etc/install-grub <<'END'
#!/bin/sh -e
export PATH=/usr/sbin:/usr/bin
/etc/start
mkfs.vfat /dev/vda2
mount /dev/vda2 /mnt
grub-install --target=i386-pc /dev/vda
grub-install --target=x86_64-efi --efi-directory=/mnt --removable --no-nvram
update-grub
umount /mnt
busybox mount -o remount,ro /
echo "GRUB is installed"
busybox reboot -f
END
chmod +x root/sbin/shutdown root/etc/start root/etc/install-grub
cat >root/etc/inittab <<'END'
::sysinit:/etc/start
::respawn:/usr/sbin/sshd -D
::shutdown:/bin/busybox mount -o remount,ro /
END
printf 'GRUB_TIMEOUT=0\nGRUB_CMDLINE_LINUX="console=ttyS0 quiet cryptomgr.notests"\n' >root/etc/default/grub
ssh-keygen -q -t ed25519 -N '' -f key
install -D -m 600 key.pub root/root/.ssh/authorized_keys

truncate -s 3G draft.img
printf 'label: gpt\nstart=1M, size=1M, type=21686148-6449-6E6F-744E-656564454649\nsize=62M, type=uefi\ntype=linux\n' |
    sfdisk -q draft.img
mke2fs -q -F -t ext4 -O ^metadata_csum_seed -U $uuid -d root -E offset=$((64 << 20)) draft.img 2900M
timeout 600 qemu-system-x86_64 -m 1024 -display none -no-reboot -serial file:install.log -nic user,model=virtio-net-pci,restrict=on \
    -drive file=draft.img,format=raw,if=virtio,cache=unsafe -kernel root/vmlinuz -initrd root/initrd.img \
    -append 'root=/dev/vda3 console=ttyS0 quiet cryptomgr.notests panic=-1 init=/etc/install-grub'
grep -q 'GRUB is installed' install.log || { tail install.log; exit 1; }
rm -rf root
mv draft.img disk.img
