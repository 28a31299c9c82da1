import json

import pytest

from enginesmith.base import paths
from enginesmith.base.errors import UsageError
from enginesmith.recipe import loading
from enginesmith.sources import recipes
from enginesmith.sources.schema import json_schema

CLEAN = """\
format: 1
name: net
source:
  keras:
    model:
      path: net.h5
      md5: '01234567012345670123456701234567'
inputs: {image: [28, 28, 1]}
outputs: [scores]
"""
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, encoding="utf-8"):
        (tmp_path / "r.yaml").write_bytes(text.encode(encoding))
        return recipes.read(loading.find("r.yaml"))

    return run


def test_files_are_taken_out_by_their_keys(read):
    settings, inputs = read(CLEAN)
    assert settings["source"] == {"keras": {"model": "source.keras.model"}}
    assert inputs == {"source.keras.model": {"path": "net.h5", "md5": "01234567" * 4}}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        f"---\n{CLEAN}...\n",
        CLEAN.replace("'", ""),
        CLEAN.replace("[28, 28, 1]", "28x28x1"),
        CLEAN.replace("[28, 28, 1]", "[028, 28, 01]"),
        CLEAN.replace("[scores]", "scores"),
        CLEAN + "engine: {batch: '1'}",
        CLEAN.replace("format: 1", "format: '1'"),
        CLEAN + "surgery:\nengine:\n",
    ],
)
def test_other_spellings_give_the_same_recipe(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("source", "sorce"), "r.yaml:3: unknown key `sorce`. Did you mean 'source'?"),
        (CLEAN.replace("md5", "MD5"), "r.yaml:7: unknown key `source.keras.model.MD5`. Did you mean 'md5'?"),
        (CLEAN + "zzz: 1", "r.yaml:10: unknown key `zzz`. The keys here are: format, name,"),
        (CLEAN + "converter: {nvidia: {confg: c.py}}", "r.yaml:10: unknown key `converter.nvidia.confg`. Did you"),
        (CLEAN + "converter: tf2onnx", "r.yaml:10: `converter` should be 'builtin' or 'nvidia'"),
        (CLEAN + "converter: {nvidia: {config: 5}}", "r.yaml:10: `converter.nvidia.config` should be a"),
        (CLEAN + "name: other", "r.yaml:10: `name` is already set on line 2"),
        (CLEAN + "expect:\n  nodes: many", "r.yaml:11: `expect.nodes` should be a valid integer"),
        (CLEAN + "expect: {nodes: yes}", "r.yaml:10: `expect.nodes` should be a valid integer"),
        (CLEAN + "expect: 5", "r.yaml:10: `expect` should be a mapping"),
        (CLEAN + "expect: {}", "r.yaml:10: `expect` has no `nodes`"),
        (CLEAN.replace("567'", "'"), "r.yaml:7: `source.keras.model.md5` must be 32 hexadecimal digits"),
        (CLEAN.replace("path: ", "url: s3://"), "r.yaml:5: `source.keras.model` needs a `url` that starts with"),
        (CLEAN.replace("path: ", "url: https://me:SECRET?x@"), "r.yaml:5: `source.keras.model` needs any /, ?"),
        (CLEAN.replace("28, 28", "-1, 28"), "r.yaml:8: `inputs.image` must be positive sizes"),
        (CLEAN.replace("name: net", "name: ../net"), "r.yaml:2: `name` must be fit for a folder's name"),
        (CLEAN.replace("  keras", "\tkeras"), "r.yaml:4: YAML allows no tab here"),
        (CLEAN.replace("name: ", "name:\xa0"), "r.yaml:2: this line has a no-break space"),
        (CLEAN.replace("  keras", "\xa0 keras"), "r.yaml:4: this line has a no-break space"),
        (CLEAN.replace("net.h5", "[https://me:SECRET@host"), "r.yaml:7: not valid YAML"),
        (CLEAN.replace("format: 1", "format: 2\nnew: key"), "r.yaml is in format 2"),
        (CLEAN.replace("format: 1\n", ""), "r.yaml:1: the file has no `format`"),
        (CLEAN + "description: !!python/name:os.getcwd", "r.yaml:10: not valid YAML"),
        ("# nothing\n", "r.yaml is empty"),
        ("- format: 1", "r.yaml is not a recipe"),
        ("a: &a [*a]", "r.yaml:1: nested too deeply"),
        ("[" * 5000, "r.yaml is not YAML"),
        (LAUGHS, "r.yaml:"),
        (CLEAN + "#" * 300_000, "r.yaml is larger than a recipe may be"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_fault_is_placed_and_named(read, text, message):
    with pytest.raises(UsageError) as caught:
        read(text)
    assert str(caught.value).startswith(message)
    assert "\n" not in str(caught.value)
    assert "SECRET" not in str(caught.value)


def test_another_encoding_is_named(read):
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        read(CLEAN, "utf-16")


@pytest.mark.parametrize("name", loading.shipped_recipes())
def test_a_shipped_recipe_is_valid_and_has_its_files(name):
    path = loading.find(name)
    settings, inputs = recipes.read(path)
    assert settings["name"] == name
    assert all("url" in file or (path.parent / file["path"]).is_file() for file in inputs.values())


def test_the_json_schema_is_current():
    """To renew it: python -m enginesmith.recipe.schema > recipes/recipe.schema.json"""

    def keys(text):  # the rest varies with pydantic's release
        root = json.loads(text)
        return {
            (section["title"], key, value.get("description"), str(value.get("enum")), str(value.get("default")))
            for section in (root, *root["$defs"].values())
            for key, value in section.get("properties", {}).items()
        }

    assert keys((paths.shipped("recipes") / "recipe.schema.json").read_text()) == keys(json_schema())
