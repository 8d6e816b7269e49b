name: tailcost
description: Fails a pull request that makes an eBPF tail-call chain slower, changes what it does, or adds a finding
branding:
  icon: activity
  color: orange

inputs:
  build:
    description: A shell command that builds the objects. It runs in the pull request's checkout, and in one of the base
    required: true
  objects:
    description: The objects that it builds, one on each line. A set-up file may name them instead
    default: ""
  setup:
    description: A set-up file
    default: ""
  entry:
    description: The program to enter
    default: ""
  packet:
    description: A packet or a capture
    default: ""
  known-findings:
    description: A file of `tailcost inspect --json`, whose findings pass. Without one, those of the base pass
    default: ""
  threshold:
    description: The smallest growth in instructions that fails, such as 2% or 10insns
    default: 2%
  allow-changed-verdict:
    description: Whether the chain may return something else, or leave other packets
    default: "false"
  allow-indirect-hops:
    description: Whether a hop that the base takes directly may be indirect
    default: "false"
  kernel:
    description: The guest's kernel, as `tailcost matrix --kernel` takes it
    default: apt:linux-image-generic
  base:
    description: The commit to compare with
    default: ${{ github.event.pull_request.base.sha }}

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install" key >> "$GITHUB_OUTPUT"'
    - uses: actions/cache@v4
      with:
        path: ~/.cache/tailcost
        key: tailcost-${{ runner.arch }}-${{ steps.source.outputs.key }}
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install" binary >> "$GITHUB_PATH"'
    # Inputs go by the environment, so that no text of a pull request becomes part of a script.
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/action/gate"'
      env:
        GATE_BUILD: ${{ inputs.build }}
        GATE_OBJECTS: ${{ inputs.objects }}
        GATE_SETUP: ${{ inputs.setup }}
        GATE_ENTRY: ${{ inputs.entry }}
        GATE_PACKET: ${{ inputs.packet }}
        GATE_KNOWN_FINDINGS: ${{ inputs.known-findings }}
        GATE_THRESHOLD: ${{ inputs.threshold }}
        GATE_ALLOW_CHANGED_VERDICT: ${{ inputs.allow-changed-verdict }}
        GATE_ALLOW_INDIRECT_HOPS: ${{ inputs.allow-indirect-hops }}
        GATE_KERNEL: ${{ inputs.kernel }}
        GATE_BASE: ${{ inputs.base }}
