---
# Runs isobench_command on the result file isobench_job, and fetches that as isobench_kept_as, or after
# a failure as isobench_failure_kept_as. It leaves isobench_outcome as done, failed or lost.
- name: Begin
  ansible.builtin.set_fact:
    isobench_outcome: pending

- name: Stay with the host
  ansible.builtin.include_tasks: attempt.yml
  loop: "{{ range(1 + isobench_reconnections | int) | list }}"
  loop_control:
    loop_var: isobench_attempt

- name: Give up on a host that keeps dropping out
  ansible.builtin.set_fact:
    isobench_outcome: lost
  when: isobench_outcome == 'pending'

- name: Say what went wrong
  ansible.builtin.debug:
    msg: >-
      {{ ['The host is lost. Run this playbook again when it is back.'] if isobench_outcome == 'lost'
         else isobench_last_words }}
  when: isobench_outcome != 'done'
