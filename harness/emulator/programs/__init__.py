"""Programs that an emulated workload finds on its PATH. They import nothing of the harness."""
