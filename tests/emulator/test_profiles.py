import pickle
from pathlib import Path

import pytest

from harness.emulator import parse_box
from harness.errors import BadInput
from harness.gpus.profiles import load_profile, shipped_profiles
from harness.units import GiB


@pytest.mark.parametrize("name", shipped_profiles())
def test_every_shipped_constant_has_a_source(name):
    profile = load_profile(name.lower(), Path())
    assert profile.name == name
    for key in profile.constants():
        assert profile.source(key)
        assert not profile.source(key).startswith("set in"), key


@pytest.mark.parametrize(
    ("name", "gib"),
    [("T4", 14.56), ("L4", 22.05), ("L40S", 44.39), ("A100-40", 39.49), ("H100", 79.19)],
)
def test_cuda_totals_are_the_published_ones(name, gib):
    assert round(load_profile(name, Path()).cuda_total_bytes / GiB, 2) == gib


def test_a_stream_costs_each_card_the_same_for_each_multiprocessor():
    for name in shipped_profiles():
        profile = load_profile(name, Path())
        share = profile.handles.stream / profile.chip.multiprocessors
        assert share == pytest.approx((560 << 10) / 132, rel=0.01), name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32-be", "cp1252"])
def test_a_users_profile_changes_only_what_it_names(tmp_path, encoding):
    text = "extends: h200\r\nmemory:\r\n  total: 2 GiB\r\n"
    (tmp_path / "my card.yaml").write_bytes(text.encode(encoding))
    spec, parent = parse_box("3x./my card.yaml", tmp_path), load_profile("H200", tmp_path)
    assert str(spec) == "3xmy card"
    assert spec.profile.constants() == parent.constants() | {"memory.total": 2 * GiB}
    assert spec.profile.source("memory.total") == "set in my card.yaml"
    assert spec.profile.source("memory.context") == parent.source("memory.context")
    assert parent.checked
    assert spec.profile.checked is None


def test_a_parent_is_found_next_to_its_child(tmp_path):
    (tmp_path / "cards").mkdir()
    (tmp_path / "cards/a.yaml").write_text("extends: L4\nmemory: {total: 4 GiB}")
    (tmp_path / "cards/b.yaml").write_text("extends: a.yaml\ndriver: {cuda: 12.4}")
    profile = load_profile("cards/b.yaml", tmp_path)
    assert (profile.memory.total, profile.driver.cuda) == (4 * GiB, "12.4")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "extends: L4\nmemory: {totl: 2 GiB}",
            "unknown key memory.totl .did you mean memory.total",
        ),
        ("extends: L4\ntotal: 2 GiB", "unknown key total .did you mean memory.total"),
        ("extends: L4\nmemory: 2 GiB", "memory is a section.*memory.total"),
        ("extends: L4\nmemory: {total: lots}", "memory.total: 'lots' is not a size"),
        ("extends: L4\nmemory: {total: 24}", "total of 24 B leaves nothing"),
        ("extends: L4\nmemory: {page: 0}", "page must be a power of two"),
        ("extends: L4\nsources: me", "sources must map keys"),
        ("extends: card.yaml", "extends itself"),
        ("extends: H10", "did you mean H100"),
        ("memory: {total: 2 GiB}", "is missing.*extends: L4"),
        ("", "a profile is a mapping"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_bad_profile_is_explained(tmp_path, text, message):
    (tmp_path / "card.yaml").write_text(text)
    with pytest.raises(BadInput, match=message):
        load_profile("card.yaml", tmp_path)


@pytest.mark.parametrize("text", ["4xL4", " 4 X l4 ", "4\N{MULTIPLICATION SIGN}L4"])
def test_a_box_as_people_type_it(text):
    spec = parse_box(text, Path())
    assert (str(spec), spec.count, spec.profile.device_name) == ("4xL4", 4, "NVIDIA L4")
    assert {pickle.loads(pickle.dumps(spec))} == {spec}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("L4", "such as 4xL4"),
        ("0xL4", "1 to 16 GPUs"),
        ("17xL4", "1 to 16 GPUs"),
        ("1xB9000", "unknown GPU 'B9000'.*H100"),
        ("1x./none.yaml", "no device profile at"),
    ],
)
def test_a_bad_box_is_explained(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        parse_box(text, tmp_path)


def test_a_profile_with_one_cost_for_communicators_does_not_inherit_another(tmp_path):
    (tmp_path / "card.yaml").write_text("{extends: H100, nccl: {communicator: 50 MiB}}")
    assert load_profile("./card.yaml", tmp_path).nccl.multi_rank_communicator == 0
    assert load_profile("H100-driver580", tmp_path).nccl.multi_rank_communicator > 0
