---
# Measures on every host of an inventory. docs/guides/fleet.md lists the variables.
- name: Measure the kernels that the hosts are running
  hosts: all
  strategy: ansible.builtin.free
  gather_facts: false
  tasks:
    - name: Leave the hosts that are to be rebooted to the next play
      ansible.builtin.group_by:
        key: tailcost_to_reboot
      changed_when: false
      when: tailcost_kernel_package is defined or tailcost_kernel_cmdline is defined

    - name: Measure
      ansible.builtin.include_role:
        name: tailcost
      when: "'tailcost_to_reboot' not in group_names"

- name: Measure other kernels, a few hosts at a time
  hosts: all:&tailcost_to_reboot
  # Otherwise they would come in the order in which they happened to join that group.
  order: sorted
  serial: "{{ tailcost_serial | default(1) }}"
  gather_facts: false
  tasks:
    - name: Reboot and measure
      ansible.builtin.include_role:
        name: tailcost

# A failure any earlier would end the run for the hosts that come after it.
- name: Sum up
  hosts: all
  gather_facts: false
  tasks:
    - name: Fail the hosts that gave no result
      ansible.builtin.fail:
        msg: "{{ tailcost_error }}"
      when: tailcost_error is defined
