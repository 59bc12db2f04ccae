"""A YAML matrix to validated cases. Every mistake is a `BadInput` that names its line."""

from harness.matrix.case import Case
from harness.matrix.loader import Matrix, load_matrix
from harness.matrix.spec import Budget
from harness.matrix.workload import Workload

__all__ = ["Budget", "Case", "Matrix", "Workload", "load_matrix"]
