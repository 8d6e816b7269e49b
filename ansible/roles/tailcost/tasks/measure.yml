---
- name: Run the benchmark from a folder that is removed afterwards
  become: true
  ignore_unreachable: true
  block:
    - name: Make the folder
      ansible.builtin.tempfile:
        state: directory
        path: "{{ tailcost_scratch }}"
        prefix: tailcost-
      register: tailcost_folder

    - name: Copy the program and its input
      ansible.builtin.copy:
        src: "{{ item }}{{ '/' if item is directory else '' }}"
        dest: "{{ tailcost_folder.path }}/{{ '' if item is directory else 'tailcost' }}"
        mode: "0700"
      loop: "{{ [tailcost_binary, tailcost_files] | select | list }}"
      when: tailcost_folder is not unreachable

    # The command module would expand variables in the arguments.
    - name: Run it
      ansible.builtin.shell:
        cmd: PATH=$PWD:$PATH exec timeout {{ tailcost_timeout | int }} ./tailcost {{ tailcost_arguments | map('quote') | join(' ') }}
        chdir: "{{ tailcost_folder.path }}"
      # The message of an error is quoted within another, so it needs no tag of its own.
      environment:
        TAILCOST_UNTAGGED_ERRORS: "1"
      register: tailcost_run
      changed_when: false
      failed_when: false
      when: tailcost_folder is not unreachable

    - name: Check that the host stayed reachable
      ansible.builtin.fail:
        msg: it became unreachable while it was measured
      when: tailcost_folder is unreachable or tailcost_run is unreachable

    # The exit statuses 1 and 3 are verdicts, which come with a result. `timeout` exits with 124 and 126.
    - name: Check that it gave a result
      ansible.builtin.fail:
        msg: "{{ causes[tailcost_run.rc | default(2)] | default(tailcost_run.stderr | default('', true) or tailcost_run.msg) }}"
      vars:
        causes:
          124: it did not finish within {{ tailcost_timeout }} s; raise --timeout
          126: it may not run programs from {{ tailcost_scratch }}; set tailcost_scratch to a folder that is not mounted noexec
      when: tailcost_run.rc | default(2) not in [0, 1, 3] or not tailcost_run.stdout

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
