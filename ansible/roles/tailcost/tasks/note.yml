---
- name: Make the folder for results
  ansible.builtin.file:
    path: "{{ tailcost_out }}"
    state: directory
    mode: u+rwx
  delegate_to: localhost
  become: false

- name: Write how the host ended
  ansible.builtin.copy:
    content: "{{ tailcost_note | to_json }}"
    dest: "{{ tailcost_out }}/{{ tailcost_name }}.status"
    mode: "0644"
  delegate_to: localhost
  become: false
