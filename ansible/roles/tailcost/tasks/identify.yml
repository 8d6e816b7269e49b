---
- name: Read the architecture, the kernel and the boot
  ansible.builtin.command:
    argv: [sh, -c, "uname -m; uname -r; uname -v; cat /proc/cmdline /proc/sys/kernel/random/boot_id"]
  register: tailcost_host
  changed_when: false
  ignore_unreachable: true

- name: Check that the host answers
  ansible.builtin.fail:
    msg: "it is unreachable: {{ tailcost_host.msg }}"
  when: tailcost_host is unreachable

- name: Check that there is a tailcost for it
  ansible.builtin.fail:
    msg: >-
      there is no tailcost for {{ tailcost_host_arch }}; build one with `make dist`,
      and pass --binary {{ tailcost_host_arch }}=PATH
  when: tailcost_host_arch not in tailcost_binaries

# Ansible would look for a relative path beside the playbook, and the user means the current folder.
- name: See whether its kernel package is a file
  ansible.builtin.set_fact:
    tailcost_deb: "{{ tailcost_kernel_package | expanduser | realpath if tailcost_kernel_package | default('') is search('[.]deb$') else '' }}"

- name: Check that the file is there
  ansible.builtin.fail:
    msg: there is no {{ tailcost_deb }} on this machine; correct its tailcost_kernel_package
  when: tailcost_deb | length > 0 and tailcost_deb is not file

- name: Sum up what its result depends on
  ansible.builtin.set_fact:
    tailcost_binary: "{{ tailcost_binaries[tailcost_host_arch] }}"
    tailcost_identity: >-
      {{ [
            tailcost_host_arch,
            tailcost_host_release,
            tailcost_host_build,
            tailcost_host_cmdline,
            tailcost_kernel_package | default(''),
            tailcost_kernel_cmdline | default(''),
            lookup('ansible.builtin.pipe', 'cksum < ' ~ tailcost_deb | quote) if tailcost_deb else '',
            tailcost_boots if tailcost_reboots else 1,
          ] | to_json | hash('sha256') }}

- name: See whether its result still holds
  ansible.builtin.set_fact:
    tailcost_kept: "{{ tailcost_finished[inventory_hostname] | default('') == tailcost_identity }}"
