---
- name: Measure one host, whatever becomes of the others
  vars:
    tailcost_reboots: "{{ tailcost_kernel_package is defined or tailcost_kernel_cmdline is defined }}"
    # These name the lines that identify.yml reads from the host.
    tailcost_host_arch: "{{ tailcost_host.stdout_lines[0] }}"
    tailcost_host_release: "{{ tailcost_host.stdout_lines[1] }}"
    tailcost_host_build: "{{ tailcost_host.stdout_lines[2] }}"
    tailcost_host_cmdline: "{{ tailcost_host.stdout_lines[3] }}"
    tailcost_host_boot_id: "{{ tailcost_host.stdout_lines[4] }}"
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
