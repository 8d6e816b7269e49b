#!/bin/sh
# Boots a kernel once under GRUB, and undoes all of it. Run as root: pin, install, once, restore.
set -eu
exec 2>&1

state=/var/lib/tailcost
custom=/boot/grub/custom.cfg
export DEBIAN_FRONTEND=noninteractive

# Prints a menu entry: its id, the kernel's release, and its command line.
entry() {
    [ -e "/boot/vmlinuz-$2" ] || { echo "there is no /boot/vmlinuz-$2" >&2; exit 1; }
    echo "menuentry '$1' --id $1 {"
    echo "  load_video"
    echo "  insmod gzio"
    echo "  search --no-floppy --fs-uuid --set=root $(grub-probe --target=fs_uuid /boot)"
    # Each word is quoted, so that GRUB reads none of it as script.
    echo "  linux $(grub-mkrelpath "/boot/vmlinuz-$2") $(printf '%s' "$3" | tr -d "'" | tr '\n' ' ' | sed "s/[^ ][^ ]*/'&'/g")"
    [ ! -e "/boot/initrd.img-$2" ] || echo "  initrd $(grub-mkrelpath "/boot/initrd.img-$2")"
    echo "}"
}

installed() {
    dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' | sed -n 's/^\(installed\|unpacked\|half-[a-z]*\) //p' | sort
}

case $1 in
    pin)
        # GRUB must be able to clear its note of a one-time boot, or a bad kernel would be tried for ever.
        if [ -n "$(grub-probe --target=abstraction /boot)" ] || grub-probe --target=fs /boot | grep -qE 'btrfs|zfs'; then
            echo "GRUB cannot write to this /boot, so it cannot boot a kernel just once"
            exit 1
        fi
        # After a run that was cut short, what it saved is still the host's own.
        if [ ! -e $state/pinned ]; then
            mkdir -p $state
            : >$state/added
            [ ! -e $custom ] || cp -p $custom $state/custom.cfg
            sed 's/BOOT_IMAGE=[^ ]* *//' /proc/cmdline >$state/cmdline
            {
                [ ! -e $custom ] || cat $custom
                entry tailcost-own "$(uname -r)" "$(cat $state/cmdline)"
                # shellcheck disable=SC2016 # The variable is GRUB's.
                echo 'if [ "$default" != tailcost-once ]; then set default=tailcost-own; fi'
            } >$state/draft
            mv $state/draft $state/pinned
        fi
        cp $state/pinned $custom
        sync
        ;;
    install)
        # Only what this step adds is purged later: the host may get a kernel of its own before a rerun cleans up.
        installed >$state/before
        trap 'installed | comm -13 $state/before - >>$state/added' EXIT
        trap 'exit 1' HUP INT TERM PIPE
        apt-get install -y -qq --no-install-recommends --no-remove --no-upgrade -- "$2"
        name=$2
        [ ! -f "$2" ] || name=$(dpkg-deb --field "$2" Package)
        # The image is in the package or, for a metapackage, in one that it needs. The last line is the release.
        needs=$(apt-cache depends --recurse --important --installed "$name" | grep '^linux-' || true)
        # shellcheck disable=SC2086 # One word for each package.
        dpkg-query --listfiles "$name" $needs 2>/dev/null |
            sed -n 's|^/boot/vmlinuz-||p; s|^/usr/lib/modules/\(.*\)/vmlinuz.*|\1|p' | head -n 1 | grep . ||
            { echo "$name holds no kernel image"; exit 1; }
        ;;
    once)
        # A kernel that panics reboots, and the next boot is the host's own kernel again.
        entry tailcost-once "$2" "$(cat $state/cmdline) panic=10 tailcost.once $3" >$state/once
        cat $state/pinned $state/once >$custom
        grub-editenv /boot/grub/grubenv set next_entry=tailcost-once
        sync
        ;;
    restore)
        [ "$(uname -r)" = "$2" ] || { echo "it is running $(uname -r)"; exit 1; }
        rm -f /var/tmp/tailcost-kernel.deb
        [ -e $state/pinned ] || exit 0
        grub-editenv /boot/grub/grubenv unset next_entry
        installed | grep -Fxf $state/added | grep '^linux-' | xargs -r dpkg --purge
        if [ -e $state/custom.cfg ]; then cp -p $state/custom.cfg $custom; else rm -f $custom; fi
        rm -r $state
        sync
        ;;
esac
