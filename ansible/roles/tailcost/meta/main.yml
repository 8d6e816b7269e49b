---
galaxy_info:
  role_name: tailcost
  namespace: tailcost
  author: The tailcost authors
  description: Measures what eBPF tail calls cost on each host
  license: MIT OR Apache-2.0
  min_ansible_version: "2.14"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies: []
