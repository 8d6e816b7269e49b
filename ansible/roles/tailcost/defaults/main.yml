---
# For each architecture, as `uname -m` names it: a static tailcost, or a folder to copy that has `tailcost` in it.
tailcost_binaries: {}
# The benchmark's arguments. They must make it print JSON.
tailcost_arguments: [chain, --json]
# A folder whose contents go beside the program, for the files that the arguments name.
tailcost_files: ""
# The folder on the controller that gets HOST.json, or HOST.json.1 and on for boots.
tailcost_out: "{{ playbook_dir }}/results"
tailcost_name: "{{ inventory_hostname | replace('/', '_') }}"
# For each host that has a result already: the identity that it had then. It is skipped while that holds.
tailcost_finished: {}
tailcost_timeout: 3600
# Where the program is put on the host. It must not be mounted noexec, as /tmp often is.
tailcost_scratch: /var/tmp

# These apply to hosts that set tailcost_kernel_package or tailcost_kernel_cmdline.
tailcost_allow_reboot: false
tailcost_boots: 3
tailcost_max_fail: 1
tailcost_reboot_timeout: 600
# Task files to run before the first reboot and after the last.
tailcost_drain: ""
tailcost_undrain: ""
