#!/usr/bin/env bash
# Plants a longer tail call, and a commit that does not compile, among 16 commits on top of Debian's kernel source,
# and checks that `tailcost bisect --repo` names the first through real builds and boots.
#
# bench/bisect-source.sh TAILCOST LINUX_SOURCE_TARBALL [x86_64|arm64 [BISECT_FLAG...]]
# The package linux-source puts a tarball in /usr/src.
set -euo pipefail

tailcost=$(realpath "$1")
tarball=$(realpath "$2")
arch=${3:-x86_64}
"$(dirname "$0")/../scripts/setup" kernel
if [[ $arch == arm64 ]]; then
    "$(dirname "$0")/../scripts/setup" cross
    jit=arch/arm64/net/bpf_jit_comp.c
    plant='s/^\toff = offsetof(struct bpf_array, map.max_entries);/\temit(A64_NOP, ctx);\n&/'
else
    jit=arch/x86/net/bpf_jit_comp.c
    plant='/^static void emit_bpf_tail_call_direct/,/^}/ s/^\tpoke->tailcall_bypass = .*/\tEMIT1(0x90);\n&/'
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/linux"
cd "$work/linux"
tar -xf "$tarball" --strip-components 1

commit() {
    git -c user.name=tailcost -c user.email=tailcost@example.invalid -c gc.auto=0 commit --quiet --all --message "$1"
}

git init --quiet
git -c core.compression=0 add --force .
commit "Import the source"
good=$(git rev-parse HEAD)
for number in $(seq 16); do
    case $number in
        8) echo "#error this commit does not compile" >>$jit ;;
        9) sed -i '$d' $jit ;;
        11) sed -i "$plant" $jit ;;
        *) echo "/* $number */" >>kernel/bpf/arraymap.c ;;
    esac
    commit "Change $number"
done
planted=$(git rev-parse HEAD~5)

SECONDS=0
"$tailcost" bisect --repo . --good "$good" --bad HEAD --arch "$arch" --out "$work/search" "${@:4}" \
    -- chain --kind direct | tee "$work/answer"
echo "The search took $SECONDS s."
grep -q "First changed: $planted" "$work/answer"
