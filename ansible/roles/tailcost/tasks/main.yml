---
- name: Measure one host, whatever becomes of the others
  vars:
    tailcost_reboots: "{{ tailcost_kernel_package is defined or tailcost_kernel_cmdline is defined }}"
  block:
    - name: Identify the host
      ansible.builtin.include_tasks: identify.yml

    - name: Measure the running kernel
      ansible.builtin.include_tasks: measure.yml
      vars:
        tailcost_suffix: ""
      when: not tailcost_reboots and not tailcost_kept

    - name: Measure another kernel
      ansible.builtin.include_tasks: other_kernel.yml
      when: tailcost_reboots and not tailcost_kept

    - name: Note that the host is done
      ansible.builtin.include_tasks: note.yml
      vars:
        tailcost_note:
          identity: "{{ tailcost_identity }}"
          kept: "{{ tailcost_kept }}"

  rescue:
    - name: Remember the failure
      ansible.builtin.set_fact:
        tailcost_error: >-
          {{ tailcost_error | default(ansible_failed_result.stderr | default('', true)
             or ansible_failed_result.msg | default('a task failed')) }}
        tailcost_failed_reboot: "{{ tailcost_drained | default(false) }}"

    - name: Note the failure
      ansible.builtin.include_tasks: note.yml
      vars:
        tailcost_note:
          error: "{{ tailcost_error }}"
