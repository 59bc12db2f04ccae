# What every step of the memory stage has in common.
commands:
  - make install
