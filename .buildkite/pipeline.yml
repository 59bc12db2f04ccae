# Needs a default queue of CPU agents and a queue gpu-4 of machines with four GPUs.
# docs/how-to/buildkite.md describes the steps that the last one adds.
steps:
  - label: Lint
    key: lint
    command: make lint
    timeout_in_minutes: 20
    retry: &lost-agent
      automatic:
        # A job that timed out has this status too, with another reason.
        - {exit_status: -1, signal_reason: none, limit: 2}
        - {exit_status: -1, signal_reason: agent_stop, limit: 2}

  - label: Tests
    key: tests
    command: make test
    timeout_in_minutes: 40
    retry: *lost-agent

  - label: "GPU memory: add the steps"
    key: memory
    commands:
      - make install
      - .buildkite/memory
    timeout_in_minutes: 20
    retry: *lost-agent
