from hypothesis import given, settings
from hypothesis import strategies as st

from harness.calibration.draft import draft_profile
from harness.calibration.fit import fit, unit_cost
from harness.calibration.readings import Readings
from harness.gpus.profiles import load_profile
from harness.units import MiB

PAGE = 2 * MiB
CARD = {
    "name": "NVIDIA H100 NVL",
    "total": 95830 * MiB,
    "cuda_total": 95330 * MiB,
    "driver": "570.10",
    "cuda": 12080,
    "torch": "2.11.0",
}


@settings(derandomize=True, deadline=None)
@given(cost=st.integers(50_000, 7_000_000), left_over=st.integers(0, 8 * PAGE))
def test_steps_and_leftovers_do_not_bend_the_fit(cost, left_over):
    def growth(count):
        return max(-(-(count * cost - left_over) // PAGE), 0) * PAGE

    count = max(24, (24 * PAGE + left_over) // cost)
    assert abs(unit_cost([growth(n) for n in range(1, count + 1)]) - cost) < 0.02 * cost


def test_readings_spoilt_by_a_neighbour_are_left_out():
    assert fit({"cublas": -40 * MiB, "page": 3 * MiB, "streams": [0, -PAGE]}, MiB) == {}


def test_a_real_measurement_counts_as_checked_and_its_gaps_as_estimates(tmp_path):
    chip = {"major": 9, "minor": 0, "multiprocessors": 132, "memory_clock_mhz": 0}
    draft = draft_profile(Readings({"identity": CARD, "chip": chip}, {}), emulated=False)
    (tmp_path / "card.yaml").write_text(draft.to_yaml())
    profile = load_profile("./card.yaml", tmp_path)
    assert profile.constants() == draft.profile.constants()
    assert (profile.name, profile.driver.cuda) == ("H100-NVL", "12.8")
    assert "NVIDIA H100 NVL, driver 570.10" in profile.checked
    assert profile.source("memory.reserved").startswith("measured")
    assert profile.source("chip.memory_clock_mhz") == "estimate, from the shipped H100-NVL"
