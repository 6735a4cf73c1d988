---
- name: Install isobench
  ansible.builtin.copy:
    src: "{{ [playbook_dir, isobench_binary] | path_join }}"
    dest: "{{ isobench_path }}"
    mode: "0755"
  register: isobench_installed
  diff: false
