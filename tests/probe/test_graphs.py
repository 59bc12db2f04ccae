import pytest

from harness.units import MiB

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def plain(record):
    return record("""
        def main():
            mib(1000).zero_()
            torch.cuda.reset_peak_memory_stats()
            mib(500)
            torch.accelerator.reset_peak_memory_stats()
            mib(100)
            torch.cuda.reset_peak_memory_stats()
            torch.empty(100 * MiB, dtype=torch.uint8, pin_memory=True)

            torch.cuda.empty_cache()
            x = torch.zeros(64, 64, device="cuda")
            graphs = [capture(x.zero_)]  # Some versions set up the random generator here.
            graphs += [capture(lambda: mib(size).zero_()) for size in (1, 3, 11, 64)]
            pool = torch.cuda.graph_pool_handle()
            graphs += [capture(lambda: mib(size).zero_(), pool) for size in (64, 32, 16)]
            capture(lambda: mib(200).zero_())
            late = capture(lambda: [x.add_(1) for _ in range(5000)], keep_graph=True)
            late.replay()
        main()
    """)


def test_pools_round_up_and_a_shared_one_is_paid_once(plain):
    rows = plain["ranks"][0]["graphs"]
    assert [row["pool_bytes"] / MiB for row in rows[1:9]] == [2, 20, 12, 64, 64, 0, 0, 200]
    assert {(row["size"], row["count"]) for row in rows} == {(None, 1)}


def test_peaks_survive_resets(plain):
    assert plain["metrics"]["peak_allocated_bytes"] == 1000 * MiB
    assert plain["metrics"]["peak_reserved_bytes"] == 1000 * MiB


def test_pinned_blocks_round_up_to_a_power_of_two(plain):
    assert plain["metrics"]["pinned_host_bytes"] == 128 * MiB


def test_a_kept_graph_is_charged_when_it_is_instantiated(plain):
    assert plain["ranks"][0]["graphs"][-1]["driver_bytes"] >= 8 * MiB


def test_the_total_leaves_out_a_dropped_graph_but_not_those_that_main_returns_from(plain):
    rows = plain["ranks"][0]["graphs"]
    kept = [row for row in rows if row["pool_bytes"] != 200 * MiB]
    assert plain["metrics"]["graph_bytes"] == sum(r["pool_bytes"] + r["driver_bytes"] for r in kept)


def test_what_only_an_engine_knows_is_null(plain):
    for name in ("weights_bytes", "activation_peak_bytes", "kv_cache_bytes", "kv_tokens"):
        assert plain["metrics"][name] is None


@pytest.fixture(scope="module")
def engines(record):
    return record("""
        import vram_probe
        def engine(weights):
            with vram_probe.phase("load"):
                model = mib(weights).zero_()
            vram_probe.report(weights_bytes=model.numel())
            with vram_probe.phase("profile"):
                with vram_probe.graph(8, "full"):
                    capture(lambda: mib(300).zero_())
                mib(700)  # Left in the cache, for capture to release.
            with vram_probe.phase("capture"):
                workspace, pool, graphs = None, torch.cuda.graph_pool_handle(), []
                for size in (8, 4):
                    with vram_probe.graph(size, "piecewise"):
                        graphs += [capture(lambda: mib(8 * size).zero_(), pool) for _ in range(3)]
                workspace = mib(50)
            with vram_probe.phase("serve"):
                graphs[0].replay()
        engine(400)
        torch.cuda.empty_cache()
        engine(100)
    """)


def test_rows_gather_the_graphs_of_a_size_mode_and_phase(engines):
    rows = engines["ranks"][0]["graphs"]
    assert [(r["phase"], r["mode"], r["size"], r["count"]) for r in rows] == [
        ("profile", "full", 8, 1),
        ("capture", "piecewise", 8, 3),
        ("capture", "piecewise", 4, 3),
    ]


def test_rows_and_remainder_add_up_and_released_cache_is_set_aside(engines):
    rank = engines["ranks"][0]
    rows = sum(r["pool_bytes"] + r["driver_bytes"] for r in rank["graphs"][1:])
    assert rank["metrics"]["graph_bytes"] == rows + rank["graph_remainder_bytes"]
    assert rank["metrics"]["graph_bytes"] == pytest.approx((64 + 50) * MiB, abs=4 * MiB)


def test_successive_engines_are_reported_apart(engines):
    found = [(r["engine"], r["rank"], r["metrics"]["weights_bytes"]) for r in engines["ranks"]]
    assert found == [(0, 0, 400 * MiB), (1, 0, 100 * MiB)]
    phases = [phase["phase"] for phase in engines["ranks"][1]["phases"]]
    assert phases == ["load", "profile", "capture", "serve"]


def test_compiled_graphs_count_their_warmed_up_pool_alike_cold_and_warm(record, tmp_path):
    job = f"""
        x = torch.empty(8192, 8192, device="cuda")
        model = torch.compile(lambda x: (x.sin() @ x).cos(), mode="reduce-overhead")
        for _ in range(3):
            model(x)
        private = [s for s in torch.cuda.memory_snapshot() if s["segment_pool_id"] != (0, 0)]
        open("{tmp_path}/pool", "w").write(str(sum(s["total_size"] for s in private)))
    """
    caches = {
        name: str(tmp_path / name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
    }
    cold, warm = (record(job, TORCHINDUCTOR_COMPILE_THREADS="1", **caches) for _ in range(2))
    pool = int((tmp_path / "pool").read_text())
    assert pool > 512 * MiB
    for case in (cold, warm):
        assert sum(row["pool_bytes"] for row in case["ranks"][0]["graphs"]) == pytest.approx(
            pool, abs=2 * MiB
        )
        assert case["metrics"]["graph_bytes"] == pytest.approx(pool, abs=8 * MiB)
