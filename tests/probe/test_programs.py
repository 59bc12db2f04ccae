"""The first programs of the benchmark in benchmarks/programs."""

import pytest

from benchmarks.programs.generator import generate, plant
from benchmarks.programs.trial import run_trial

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", [*range(35), 151])
@pytest.mark.sampled(5)
def test_a_random_program_agrees_with_the_oracles(launcher, seed):
    trial = run_trial(launcher, seed)
    assert trial.safe and trial.safe_below and trial.matches_ledger, trial
    assert trial.close or trial.doubt, trial
    assert trial.repeats and trial.quiet and trial.caught, trial


def test_a_seed_gives_one_program_and_planting_leaves_it_alone():
    program = generate(7)
    assert plant(program, 7)[0] != program == generate(7) != generate(8)
