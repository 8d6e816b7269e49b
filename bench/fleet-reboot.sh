#!/usr/bin/env bash
# Proves `tailcost fleet --allow-reboot` against two QEMU guests with disks, one under BIOS, reached as root, and one
# under UEFI, reached as a user with sudo. Run it as root.
#
# bench/fleet-reboot.sh TAILCOST FOLDER MIRROR SUITE OWN_KERNEL TRIAL_KERNEL
# FOLDER keeps the disk for the next run, and the logs. The kernels are linux-image packages of that suite. Let the
# trial one be the newer, so that GRUB would make it the default.
set -euo pipefail

tailcost=$(realpath "$1") folder=$(realpath -m "$2") package=$6
bench=$(realpath "$(dirname "$0")")
"$bench/../scripts/setup" disk
PATH=$PATH:/usr/sbin
mkdir -p "$folder"
cd "$folder"
[[ -e disk.img ]] || "$bench/fleet-disk.sh" "${@:3}"
rm -rf results order ./*.log

declare -A ports=([bios]=$((20000 + RANDOM % 5000)) [uefi]=$((25000 + RANDOM % 5000)))
qemus=()
trap 'kill "${qemus[@]}"' EXIT
start() {
    qemu-system-x86_64 -m 1536 -display none -serial "file:$1.log" -drive file=disk.img,format=raw,if=virtio,snapshot=on \
        -nic "user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:${ports[$1]}-:22" "${@:2}" &
    qemus+=($!)
}
start bios
start uefi -bios /usr/share/ovmf/OVMF.fd

ssh_options=(-i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR)
on() {
    ssh -n "${ssh_options[@]}" -o ConnectTimeout=10 -p "${ports[$1]}" root@127.0.0.1 "$2"
}
wait_until() {
    for _ in $(seq 200); do on "$@" 2>/dev/null && return; sleep 3; done
    return 1
}
state() {
    for host in bios uefi; do
        on $host 'uname -r; cat /proc/cmdline | grep -o "root=.*"; ls /boot /boot/grub/*.cfg /var/tmp /var/lib; dpkg -l | md5sum'
    done
}
inventory() {
    cat >hosts.ini <<END
bios ansible_port=${ports[bios]} $1
uefi ansible_port=${ports[uefi]} ansible_user=ops $2
[all:vars]
ansible_host=127.0.0.1
ansible_user=root
ansible_ssh_common_args='${ssh_options[*]}'
ansible_python_interpreter=/usr/bin/python3
ansible_pipelining=true
ansible_timeout=60
END
}
for task in drain undrain; do
    printf -- '- ansible.builtin.shell: echo {{ inventory_hostname }} %s >> %s/order\n  delegate_to: localhost\n' \
        $task "$folder" >$task.yml
done
fleet=("$tailcost" fleet -i hosts.ini --out results)
rebooting=(--allow-reboot --drain drain.yml --undrain undrain.yml)
benchmark=(-- chain --kind direct --hops 1 --max-time 0.5)
# Runs a command that must exit with status $1 and say $2.
expect() {
    local status=0
    "${@:3}" 2>&1 | tee said.log || status=$?
    ((status == $1)) && grep -qF -- "$2" said.log
}
as_before() {
    diff <(echo "$before") <(state)
    [[ $(sort -s -k1,1 order | xargs) == "$1" ]]
    rm order
}

wait_until bios '[ ! -e /sys/firmware/efi ]'
wait_until uefi '[ -e /sys/firmware/efi ]'
on uefi 'useradd -m ops && cp -r .ssh ~ops && chown -R ops ~ops && echo "ops ALL=NOPASSWD: ALL" >/etc/sudoers.d/ops'
before=$(state)
trial=${package#linux-image-}
SECONDS=0

echo "== Without --allow-reboot, nothing happens"
inventory "tailcost_kernel_package=$package tailcost_kernel_cmdline=mitigations=off" tailcost_kernel_package=trial.deb
expect 2 "takes --allow-reboot" "${fleet[@]}" "${benchmark[@]}"

echo "== A package by name and one from a file, at once, twice each. The times are emulated, and mean nothing."
expect 0 "uefi: measured" "${fleet[@]}" "${rebooting[@]}" --boots 2 --serial 2 "${benchmark[@]}"
for host in bios uefi; do
    grep -qF "\"kernel\": \"$trial\"" results/$host.json
    grep -qF '"boots": 2' results/$host.json
    grep -qF '"code": "emulated"' results/$host.json
done
grep -qF '"cmdline": "mitigations=off"' results/bios.json
as_before "bios drain bios undrain uefi drain uefi undrain"

echo "== A rerun reboots nothing"
expect 0 "uefi: kept" "${fleet[@]}" "${rebooting[@]}" --boots 2 "${benchmark[@]}"
[[ ! -e order ]]

echo "== A kernel that panics falls back, and the next host is left alone"
inventory "tailcost_kernel_cmdline=init=/bin/false" "tailcost_kernel_cmdline=nospectre_v2"
expect 2 "did not come up" "${fleet[@]}" "${rebooting[@]}" "${benchmark[@]}"
grep -qF "uefi: it was left alone" said.log
grep -qF "Kernel panic" bios.log
as_before "bios drain bios undrain"

echo "== A rerun cleans up after a run that was killed on the trial kernel"
inventory "tailcost_kernel_package=$package" ""
"${fleet[@]}" "${rebooting[@]}" --limit bios --boots 1 "${benchmark[@]}" &
wait_until bios 'grep -q tailcost.once /proc/cmdline'
kill $!
wait $! || true
expect 0 "bios: measured" "${fleet[@]}" "${rebooting[@]}" --limit bios --boots 1 "${benchmark[@]}"
as_before "bios drain bios drain bios undrain"
echo "All held, in $SECONDS s."
