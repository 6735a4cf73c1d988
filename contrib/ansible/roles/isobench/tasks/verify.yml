---
- name: Sum up the merge
  ansible.builtin.stat:
    path: "{{ isobench_folder }}/merged.json.gz"
  delegate_to: localhost
  become: false
  register: isobench_merge_file

- name: Verify the merged solution on this host
  vars:
    # The same runs give the same name, so a verdict stands when the playbook is run again.
    isobench_job: merged-{{ isobench_merge_file.stat.checksum[:12] }}
    isobench_command: [verify, --back-off]
    isobench_kept_as: verified.json.gz
    isobench_failure_kept_as: failed.json.gz
  block:
    - name: Copy the merge
      ansible.builtin.copy:
        src: "{{ isobench_folder }}/merged.json.gz"
        dest: "{{ isobench_state_dir }}/{{ isobench_job }}.json.gz"
        force: false
        mode: "0644"

    - name: Verify it
      ansible.builtin.import_tasks: run.yml

    - name: Fail unless it passed
      ansible.builtin.assert:
        that: isobench_outcome == 'done'
        fail_msg: The merged solution for {{ isobench_drive }} is not verified.
        success_msg: "To file it: isobench db add DIR {{ isobench_folder }}/verified.json.gz"
