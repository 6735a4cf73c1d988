---
- name: Check the settings
  ansible.builtin.assert:
    that:
      - not ansible_check_mode
      - 1 <= isobench_hosts_per_drive | int <= 16
    fail_msg: Measuring has no check mode, and isobench_hosts_per_drive must be from 1 to 16.
    quiet: true

- name: See whether the host answers
  ansible.builtin.ping:
  register: isobench_ping
  ignore_unreachable: true

- name: Go on without it
  ansible.builtin.meta: end_host
  when: isobench_ping is unreachable

- name: Install
  ansible.builtin.import_tasks: main.yml

- name: Examine the host
  ansible.builtin.command:
    argv: "{{ [isobench_path, '--json', '--no-mglru', '--dir', isobench_work_dir] + isobench_flags + ['doctor'] }}"
  register: isobench_examined
  changed_when: false
  # It exits with 1 for a host that cannot be measured, but still says why.
  failed_when: isobench_examined.stdout | default('') | length == 0

- name: Name its drive
  vars:
    isobench_found: "{{ isobench_examined.stdout | from_json }}"
    isobench_names: "{{ [isobench_found.model, isobench_found.firmware, isobench_found.host.size | default(0)] }}"
  ansible.builtin.set_fact:
    isobench_doctor: "{{ isobench_found }}"
    # It names a folder and a group, so a drive's own text is kept to letters and digits.
    isobench_drive: >-
      {{ isobench_names[:2] | join('_') | regex_replace('[^A-Za-z0-9]+', '_')
      }}_{{ (isobench_names | to_json | hash('sha1'))[:8] }}

- name: Say why it cannot be measured
  ansible.builtin.debug:
    msg: "{{ isobench_doctor.findings | selectattr('status', 'eq', 'blocker') | list }}"
  when: not isobench_doctor.can_run

- name: Group the hosts by drive
  ansible.builtin.group_by:
    key: isobench_drive_{{ isobench_drive }}
  changed_when: false

- name: Name the drive's folder, and its hosts that can be measured
  ansible.builtin.set_fact:
    isobench_folder: "{{ [playbook_dir, isobench_results, isobench_drive] | path_join }}"
    isobench_fit: >-
      {{ groups['isobench_drive_' ~ isobench_drive] | sort | map('extract', hostvars)
         | selectattr('isobench_doctor.can_run') | map(attribute='inventory_hostname') | list }}

- name: Pick the hosts, once for each drive
  when: isobench_fit[:1] == [inventory_hostname]
  delegate_to: localhost
  become: false
  block:
    - name: Make the drive's folder
      ansible.builtin.file:
        path: "{{ isobench_folder }}"
        state: directory
        mode: "0755"

    # An earlier choice stands, so that running this again resumes the same runs.
    - name: Record the choice
      vars:
        isobench_profiles: "{{ isobench_fit | map('extract', hostvars, ['isobench_doctor', 'mem_profile']) | list }}"
        # Runs with different memory profiles cannot be merged.
        isobench_alike: >-
          {{ isobench_fit | zip(isobench_profiles) | selectattr(1, 'eq', isobench_profiles | max)
             | map('first') | list }}
      ansible.builtin.copy:
        dest: "{{ isobench_folder }}/plan.json"
        content: >-
          {{ {'run': now(true, '%Y%m%dT%H%M%S'), 'hosts': isobench_alike | batch(isobench_hosts_per_drive | int) | first}
             | to_nice_json }}
        force: false
        mode: "0644"

- name: Read the choice
  ansible.builtin.set_fact:
    isobench_plan: "{{ lookup('ansible.builtin.file', isobench_folder ~ '/plan.json') | from_json }}"
  when: (isobench_folder ~ '/plan.json') is file

- name: Join the picked hosts
  ansible.builtin.group_by:
    key: isobench_picked
  changed_when: false
  when: inventory_hostname in isobench_plan.hosts | default([])

- name: Fail if no host is left
  ansible.builtin.assert:
    that: groups.isobench_picked | default([]) | length > 0
    fail_msg: No host can be measured, or none of those in a plan.json answers; remove that file to pick anew.
    quiet: true

- name: Prepare the picked hosts
  when: "'isobench_picked' in group_names"
  block:
    - name: Make a folder for the results
      ansible.builtin.file:
        path: "{{ isobench_state_dir }}"
        state: directory
        mode: "0755"

    - name: Install the script that detaches a run from SSH
      ansible.builtin.copy:
        src: run-detached
        dest: "{{ isobench_state_dir }}/run-detached"
        mode: "0644"
