"""`publish` ships only what was verified, and `download` says when that was overruled."""

from pathlib import Path

import numpy as np
import pytest

from enginesmith.results import evidence


def engine(passed):
    return {"target": "board", "verification": {"passed": passed}}


@pytest.mark.parametrize(
    ("on_cpu", "engines", "said"),
    [
        ([True, True], [], None),
        ([None], [engine(True)], None),
        ([], [engine(True)], None),
        ([True], [{"target": "board", "error": "out of reach"}], None),
        ([], [], "never verified"),
        ([None], [], "is not verified"),
        ([True, None], [], "is not verified"),
        ([None], [{"target": "board", "error": "it disagrees"}], "is not verified"),
        ([True], [engine(None)], "The engine for board is not verified"),
        ([True, False], [engine(True)], "failed its verification"),
    ],
)
def test_what_counts_as_verified(on_cpu, engines, said):
    reports = {f"file{index}": {"passed": passed} for index, passed in enumerate(on_cpu)}
    found = evidence.doubt({"verification": reports, "engines": engines})
    assert said in found if said else found is None


@pytest.mark.parametrize("verification", [{}, {"model.uff": {"passed": None}}, {"model.uff": {"passed": False}}, [1]])
def test_an_unverified_build_is_published_only_on_request(run, write_build, verification):
    write_build(verification=verification)
    assert "--unverified" in run("publish", "built", "repo", status=1).stderr
    assert not Path("repo").exists()
    assert not run("publish", "built", "repo", "--unverified", "--json").json["verified"]
    assert "This build is unverified" in run("download", "repo").stdout
    assert not run("download", "repo", "--json").json["verified"]
    write_build(1)
    run("publish", "built", "repo")
    assert run("download", "repo", "--json").json["verified"]


def test_a_failure_on_the_users_samples_outlasts_other_checks(run, write_recipe, write_graph, monkeypatch):
    """The verdict is set here, since no right conversion fails."""
    failing = {"hard.npz"}

    def verdict(source, sampler):
        if sampler.data and sampler.data.name in failing:
            return {"model.onnx": {"passed": False, "problem": "it is off"}}
        return {"model.onnx": {"passed": True, "problem": None, "samples": 1, "outputs": {}}}

    monkeypatch.setattr("enginesmith.evaluation.verify.own_files", verdict)
    np.savez("hard.npz", image=np.ones((2, 4, 4, 1)))
    np.savez("easy.npz", image=np.zeros((2, 4, 4, 1)))
    run("verify", "net.yaml", "--samples", "hard.npz", status=1)
    assert "failed on hard.npz" in run("build", "net.yaml", "--until", "verify").stdout
    write_recipe("engine: {precision: fp16, samples: easy.npz}")
    run("freeze", "net.yaml")
    for source in ("net.yaml", "artifacts/net"):
        assert "on hard.npz: it is off" in run("publish", source, "repo", status=1).stderr

    failing.clear()
    run("verify", "net.yaml", "--samples", "hard.npz")
    assert run("publish", "net.yaml", "repo", "--json").json["verified"]

    failing.add("hard.npz")
    run("verify", "net.yaml", "--samples", "hard.npz", status=1)
    write_graph(weight=2.0)
    assert run("publish", "net.yaml", "repo", "--json").json["verified"]
