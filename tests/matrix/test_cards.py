"""What `gpu` in an `expect` entry may name."""

import pytest

from harness.errors import BadInput
from harness.gpus.profiles import load_profile, shipped_profiles
from harness.matrix import load_matrix
from tests.support import ROOT, write

REAL = """
    B200, GB200, GB10, RTX 5090, RTX5090, RTX 3080 Ti, 4090, RTX 4090 D, GTX 1080, A10, A30, H20,
    H800, V100, V100-32, L20, L40, GH200, A6000, RTX A4500, RTX 6000 Ada, H100 NVL, H100 PCIe,
    NVIDIA H100 80GB HBM3, Tesla V100-SXM2-16GB, NVIDIA A100-SXM4-40GB MIG 1g.5gb, 80GB, TITAN V,
    NVIDIA RTX PRO 6000 Blackwell Server Edition, NVIDIA GeForce RTX 4070 Laptop GPU, H20-3e, Tesla
"""


def matrix(card, more=""):
    rule = f"expect:\n  - {{when: {{gpu: {card}}}, status: oom}}\n"
    return "workload: {kind: reference}\nparams: {model: tiny}\n" + rule + more


@pytest.mark.parametrize(
    ("card", "meant"),
    [
        ("L44", "L4"),
        ("4L", "L4"),
        ("H1000", "H100"),
        ("H1OO", "H100"),
        ("A100-4O", "A100-40"),
        ("A100-400", "A100-40"),
        ("RTX4900", "RTX 4090"),
        ("RXT 4090", "RTX 4090"),
        ("NVIDIA L40SS", "L40S"),
        ("NVIDA L4", "L4"),
        ("Telsa T4", "T4"),
        ("[T4, B2000]", "B200"),
    ],
)
def test_a_misspelt_card_is_refused_with_the_one_meant(refusal, card, meant):
    message = refusal(matrix(card))
    assert message.startswith("m.yaml:4: gpu: ")
    assert f"Did you mean {meant!r}?" in message


@pytest.mark.parametrize("card", [name.strip() for name in REAL.split(",")])
def test_a_real_card_needs_no_profile(load, card):
    load(matrix(card)).check_cards([("NVIDIA L4", None)])


@pytest.mark.parametrize("name", shipped_profiles())
def test_a_shipped_profile_matches_by_its_name(load, name):
    [case] = load(matrix(name)).cases
    assert case.expected_status(load_profile(name, ROOT).device_name, name) == "oom"


def test_a_users_profile_matches_by_its_name_or_its_device_name(tmp_path):
    write(tmp_path / "profiles/L4-small.yaml", "{extends: L4, memory: {total: 8 GiB}}")
    write(tmp_path / "next.yaml", "{extends: H100, device_name: NVIDIA H300}")
    write(tmp_path / "broken.yaml", "extends: [")
    [case] = load_matrix(write(tmp_path / "m.yaml", matrix("[L4-small, H300]"))).cases
    assert case.expected_status("NVIDIA L4", "L4-small") == "oom"
    assert case.expected_status("NVIDIA H300") == "oom"
    assert case.expected_status("NVIDIA L4", "L4") == "pass"


def test_a_name_like_no_other_must_be_in_the_box(load):
    loaded = load(matrix("workhorse"))
    loaded.check_cards([("NVIDIA L4", "workhorse")])
    with pytest.raises(BadInput, match=r"m\.yaml:4: gpu: 'workhorse' is no card"):
        loaded.check_cards([("NVIDIA L4", "L4")])
