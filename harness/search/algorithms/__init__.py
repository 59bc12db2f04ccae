"""Search algorithms. They see launches only through an `evaluate` callable, and do no I/O."""
