extends: L4
memory: {total: 2 GiB}
nvml: {hide_processes: true}
sources: {memory.total: a small card fills quickly}
