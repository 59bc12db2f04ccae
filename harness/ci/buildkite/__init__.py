"""The Buildkite stage: the steps that `pipeline` generates, and the work that each one does."""
