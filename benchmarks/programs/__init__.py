"""Random allocation programs, which put headroom and the gate to the test."""
