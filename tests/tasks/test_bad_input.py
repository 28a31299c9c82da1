"""Bad input gets one message, the right status, no traceback and no artifact, through the real command line."""

import pytest

from enginesmith.base import paths

DIGITS = paths.shipped("models") / "digits.h5"
HTML = b"\n<!DOCTYPE html>\n<html><body>Sign in to download</body></html>"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
SOURCES = {"bad.h5": "{keras: {model: bad.h5}}", "bad.pb": "{frozen: {graph: bad.pb}}"}


@pytest.fixture
def refused(cli, tmp_path):
    def check(*words, status):
        before = set(tmp_path.rglob("*"))
        done = cli(*words, "--runner", "local", cwd=tmp_path, status=status)
        assert done.stdout == ""
        assert done.stderr.count("error: ") == 1
        assert set(tmp_path.rglob("*")) == before
        return done.stderr.partition("error: ")[2]

    return check


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize(
    ("content", "message"), [(HTML, "HTML page"), (POINTER, "Git LFS pointer"), (b"", "empty"), (None, "truncated")]
)
def test_something_else_in_a_models_place(refused, write_recipe, tmp_path, name, content, message):
    whole = (DIGITS if name == "bad.h5" else tmp_path / "net.pb").read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) // 2] if content is None else content)
    write_recipe(source=SOURCES[name])
    for words in (["convert", name, "out.uff"], ["build", "net.yaml"], ["freeze", "net.yaml"]):
        said = refused(*words, status=1)
        assert message in said
        assert name in said


def test_a_wrong_checksum(refused, write_recipe):
    write_recipe(source=f"{{frozen: {{graph: {{path: net.pb, sha256: {'0' * 64}}}}}}}")
    assert "net.pb has the wrong checksum" in refused("build", "net.yaml", status=1)


def test_a_page_at_a_models_url(refused, write_recipe, site):
    site.files["net.pb"] = HTML
    write_recipe(source=f"{{frozen: {{graph: {{url: '{site.url('net.pb')}', md5: {'a' * 32}}}}}}}")
    assert "is an HTML page" in refused("fetch", "net.yaml", status=1)
    del site.files["net.pb"]
    assert "HTTP 404" in refused("fetch", "net.yaml", status=3)


def test_weights_with_no_architecture(refused, digits_weights):
    said = refused("convert", "weights.h5", "out.uff", status=1)
    assert "architecture" in said
    assert "--with" in said


def test_an_unknown_output(refused, write_recipe):
    assert "Did you mean 'scores'" in refused("convert", "net.pb", "out.uff", "--output", "score", status=2)
    write_recipe("outputs: [digit/Softmx]", f"{{keras: {{model: '{DIGITS}'}}}}")
    assert "Did you mean 'digit/Softmax'" in refused("build", "net.yaml", status=2)


def test_a_misspelt_key(refused, write_recipe):
    write_recipe("engine:\n  precison: fp16")
    said = refused("build", "net.yaml", status=2)
    assert said == "net.yaml:4: unknown key `engine.precison`. Did you mean 'precision'?\n"


def test_a_node_count_that_differs(refused, write_recipe):
    write_recipe("expect: {nodes: 3049, variants: [5]}")
    assert "has 5 nodes, and the recipe expects 3049" in refused("build", "net.yaml", status=1)
