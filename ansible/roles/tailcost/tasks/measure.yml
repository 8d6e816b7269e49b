---
- name: Run the benchmark from a folder that is removed afterwards
  become: true
  ignore_unreachable: true
  block:
    # /tmp is often mounted noexec.
    - name: Make the folder
      ansible.builtin.tempfile:
        state: directory
        path: /var/tmp
        prefix: tailcost-
      register: tailcost_folder

    - name: Copy the program and its input
      ansible.builtin.copy:
        src: "{{ item }}{{ '/' if item is directory else '' }}"
        dest: "{{ tailcost_folder.path }}/{{ '' if item is directory else 'tailcost' }}"
        mode: "0700"
      loop: "{{ [tailcost_binary, tailcost_files] | select | list }}"
      when: tailcost_folder is not unreachable

    # With its own loader and libraries, it runs whatever libc the host has.
    - name: Run it
      ansible.builtin.command:
        argv: >-
          {{ ['timeout', tailcost_timeout | string]
             + (['./lib/loader', '--library-path', './lib'] if (tailcost_binary ~ '/lib/loader') is file else [])
             + ['./tailcost'] + tailcost_arguments }}
        chdir: "{{ tailcost_folder.path }}"
      register: tailcost_run
      changed_when: false
      failed_when: tailcost_run.rc | default(2) not in [0, 1, 3] or not tailcost_run.stdout
      when: tailcost_folder is not unreachable

    - name: Check that the host stayed reachable
      ansible.builtin.fail:
        msg: it became unreachable while it was measured
      when: tailcost_run.stdout is not defined

    - name: Make the folder for results
      ansible.builtin.file:
        path: "{{ tailcost_out }}"
        state: directory
        mode: u+rwx
      delegate_to: localhost
      become: false

    - name: Save the result
      ansible.builtin.copy:
        content: "{{ tailcost_run.stdout }}"
        dest: "{{ tailcost_out }}/{{ tailcost_name }}.json{{ tailcost_suffix }}"
        mode: "0644"
      delegate_to: localhost
      become: false

  always:
    - name: Remove the folder
      ansible.builtin.file:
        path: "{{ tailcost_folder.path }}"
        state: absent
      when: tailcost_folder.path is defined
