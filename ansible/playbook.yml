---
# Measures on every host of an inventory. docs/fleet.md lists the variables.
- name: Measure the kernels that the hosts are running
  hosts: all
  strategy: ansible.builtin.free
  gather_facts: false
  tasks:
    - name: Measure
      ansible.builtin.include_role:
        name: tailcost
      when: tailcost_kernel_package is not defined and tailcost_kernel_cmdline is not defined

- name: Measure other kernels, a few hosts at a time
  hosts: all
  serial: "{{ tailcost_serial | default(1) }}"
  gather_facts: false
  tasks:
    - name: Reboot and measure
      ansible.builtin.include_role:
        name: tailcost
      when: tailcost_kernel_package is defined or tailcost_kernel_cmdline is defined
