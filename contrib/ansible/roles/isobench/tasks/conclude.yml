---
- name: List the drive's hosts, those that finished first, and its runs
  vars:
    isobench_peers: "{{ isobench_plan.hosts | select('in', groups.isobench_picked) | map('extract', hostvars) | list }}"
    isobench_finished: "{{ isobench_peers | selectattr('isobench_measured', 'defined') | selectattr('isobench_measured') }}"
  ansible.builtin.set_fact:
    isobench_leader: "{{ (isobench_finished | list + isobench_peers)[0].inventory_hostname }}"
    isobench_runs: "{{ query('ansible.builtin.fileglob', isobench_folder ~ '/run-*.json.gz') | map('basename') | sort }}"

- name: Conclude, once for each drive
  when: inventory_hostname == isobench_leader
  block:
    - name: Fail if no run finished
      ansible.builtin.assert:
        that: isobench_runs | length > 0
        fail_msg: No run of {{ isobench_drive }} finished. Run this playbook again to resume them.
        quiet: true

    - name: Merge the runs
      ansible.builtin.command:
        argv: >-
          {{ [[playbook_dir, isobench_binary] | path_join, '--json', '--result', 'merged.json.gz', 'merge']
             + isobench_runs }}
        chdir: "{{ isobench_folder }}"
      delegate_to: localhost
      become: false
      register: isobench_merged
      changed_when: true

    - name: Remove the verdict on an earlier merge
      ansible.builtin.file:
        path: "{{ isobench_folder }}/{{ item }}.json.gz"
        state: absent
      loop: [verified, failed]
      delegate_to: localhost
      become: false

    - name: Say what was merged
      vars:
        isobench_jobs: "{{ (isobench_merged.stdout | from_json).jobs }}"
      ansible.builtin.debug:
        msg:
          merged: "{{ isobench_runs | length }} of {{ isobench_plan.hosts | length }} runs"
          into: "{{ isobench_folder }}/merged.json.gz"
          runs: "{{ isobench_jobs[0].sources | items2dict(key_name='file', value_name='reason') }}"
          warnings: "{{ isobench_jobs[1].warnings }}"
      failed_when: isobench_jobs[1].recommended is none

    - name: Verify
      ansible.builtin.import_tasks: verify.yml
      when: isobench_verify | bool
