---
- name: Install
  ansible.builtin.import_tasks: main.yml

- name: Apply, or in check mode say what would change
  vars:
    # Check mode has installed nothing, so a copy in a temporary file stands in.
    isobench_borrows: "{{ ansible_check_mode and isobench_installed is changed }}"
  block:
    - name: Name a temporary file
      ansible.builtin.tempfile:
        # /tmp may be mounted noexec.
        path: "{{ isobench_path | dirname }}"
        prefix: .isobench-
      register: isobench_borrowed
      when: isobench_borrows | bool
      check_mode: false
      changed_when: false

    - name: Copy isobench there
      ansible.builtin.copy:
        src: "{{ [playbook_dir, isobench_binary] | path_join }}"
        dest: "{{ isobench_borrowed.path }}"
        mode: "0700"
      when: isobench_borrows | bool
      check_mode: false
      changed_when: false
      diff: false

    - name: Give each disk its parameters, and each unit its weights
      vars:
        isobench_index: "{{ [playbook_dir, isobench_database, 'index.json'] | path_join }}"
        isobench_has_index: "{{ not isobench_adapt | bool or isobench_index is file }}"
        isobench_protects: "{{ (isobench_services + isobench_background) | length > 0 or isobench_adapt | bool }}"
        isobench_protecting: >-
          {{ ['--yes']
             + (['--adapt'] if isobench_adapt | bool else [])
             + isobench_services | map('regex_replace', '^', '--service=') | list
             + isobench_background | map('regex_replace', '^', '--background=') | list
             + (['--memory-low', isobench_memory_low | string] if isobench_memory_low | string else []) }}
      ansible.builtin.command:
        argv: >-
          {{ [isobench_borrowed.path | default(isobench_path), '--json']
             + (['protect', isobench_solution] + isobench_protecting
                if isobench_protects | bool else ['apply', isobench_solution])
             + (['--database', '/dev/stdin'] if isobench_has_index | bool else [])
             + (['--persist'] if isobench_persist | bool else [])
             + (['--dry-run'] if ansible_check_mode else [])
             + isobench_apply_flags }}
        stdin: >-
          {{ lookup('ansible.builtin.file', isobench_index) | string if isobench_has_index | bool else '' }}
      register: isobench_applied
      check_mode: false
      changed_when: isobench_applied.rc == 0 and (isobench_applied.stdout | from_json).changed

    - name: Show the warnings, and the disks that were left as they are
      vars:
        isobench_skipped: "{{ (isobench_applied.stdout | from_json).skipped }}"
      ansible.builtin.debug:
        msg:
          skipped: "{{ isobench_skipped }}"
          warnings: "{{ isobench_applied.stderr_lines }}"
      when: (isobench_skipped + isobench_applied.stderr_lines) | length > 0
  always:
    - name: Remove the temporary file
      ansible.builtin.file:
        path: "{{ isobench_borrowed.path }}"
        state: absent
      when: isobench_borrowed.path is defined
      check_mode: false
      changed_when: false
