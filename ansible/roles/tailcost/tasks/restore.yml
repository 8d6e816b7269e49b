---
- name: Return to the kernel that was running
  become: true
  ignore_unreachable: true
  block:
    - name: See whether the trial kernel is running
      ansible.builtin.command:
        argv: [cat, /proc/cmdline]
      register: tailcost_cmdline
      changed_when: false

    - name: Reboot into the default
      ansible.builtin.reboot:
        reboot_timeout: "{{ tailcost_reboot_timeout }}"
      when: "'tailcost.once' in tailcost_cmdline.stdout | default('')"

    - name: Remove what was installed, and the entries
      ansible.builtin.script:
        cmd: boot-entry.sh restore {{ tailcost_host_release | quote }}
      register: tailcost_restore
      changed_when: true
      failed_when: false

    - name: Check that the host is as it was
      ansible.builtin.fail:
        msg: >-
          it needs attention, and was not undrained: it is not back on {{ tailcost_host_release }}
          ({{ tailcost_restore.stdout | default(tailcost_restore.msg) | trim }}). A power cycle boots that kernel
      when: tailcost_restore.rc | default(1) != 0
