---
- name: List the drive's hosts, those that finished first, and its shards
  vars:
    isobench_peers: "{{ isobench_plan.hosts | select('in', groups.isobench_picked) | map('extract', hostvars) | list }}"
    isobench_finished: "{{ isobench_peers | selectattr('isobench_measured', 'defined') | selectattr('isobench_measured') }}"
  ansible.builtin.set_fact:
    isobench_leader: "{{ (isobench_finished | list + isobench_peers)[0].inventory_hostname }}"
    isobench_shards: "{{ query('ansible.builtin.fileglob', isobench_folder ~ '/shard-*.json.gz') | map('basename') | sort }}"

- name: Conclude, once for each drive
  when: inventory_hostname == isobench_leader
  block:
    - name: Fail if no shard finished
      ansible.builtin.assert:
        that: isobench_shards | length > 0
        fail_msg: No shard of {{ isobench_drive }} finished. Run this playbook again to resume them.
        quiet: true

    - name: Merge the shards
      ansible.builtin.command:
        argv: >-
          {{ [[playbook_dir, isobench_binary] | path_join, '--json', '--result', 'merged.json.gz', 'merge']
             + isobench_shards }}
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
          merged: "{{ isobench_shards | length }} of {{ isobench_plan.hosts | length }} shards"
          into: "{{ isobench_folder }}/merged.json.gz"
          shards: "{{ isobench_jobs[0].sources | items2dict(key_name='file', value_name='reason') }}"
          warnings: "{{ isobench_jobs[1].warnings }}"
      failed_when: isobench_jobs[1].recommended is none

    - name: Verify
      ansible.builtin.import_tasks: verify.yml
      when: isobench_verify | bool
