"""What `--target` accepts. Nothing here connects to anything."""

from pathlib import Path

import pytest

from enginesmith import targets
from enginesmith.base.errors import UsageError


def find(text, home=Path()):
    return targets.find(text, home, None)


@pytest.mark.parametrize(
    ("address", "words", "folder"),
    [
        ("ssh://Nano", ["--", "Nano"], "~/.cache/enginesmith"),
        ("SSH://me@nano:2222/", ["-p", "2222", "-l", "me", "--", "nano"], "~/.cache/enginesmith"),
        ("ssh://me@[::1]:22/mnt/my%20ssd", ["-p", "22", "-l", "me", "--", "::1"], "/mnt/my ssd"),
        ("ssh://nano/~/builds #2", ["--", "nano"], "~/builds #2"),
    ],
)
def test_ssh_addresses(address, words, folder):
    target = find(address)
    assert (target.words[-len(words) :], target.folder) == (words, folder)
    assert "HostKey" not in " ".join(target.words)
    assert Path(target.slug).name == target.slug and not target.slug.startswith(".")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("ssh://me:secret@nano", "takes no password"),
        ("me:secret@nano", "takes no password"),
        ("ftp://me:secret@nano", "takes no password"),
        ("ssh://me:sec#ret@nano", "takes no password"),
        ("ftp://nano", "is not a target"),
        ("ssh://-oSomething", "names no host"),
        ("ssh://", "names no host"),
        ("ssh://nano:port", "bad host or port"),
        ("me@nano", "write ssh://me@nano"),
        ("locl", "Did you mean 'local'"),
    ],
)
def test_bad_targets(project, text, said):
    with pytest.raises(UsageError, match=said) as caught:
        find(text)
    assert "secret" not in str(caught.value)


def test_the_file_beside_the_recipe_wins_over_the_users(tmp_path, monkeypatch):
    for name, text in {"config": "{a: ssh://one, b: ssh://two}", "recipes": "{b: ssh://three}"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "targets.yaml").write_bytes(f"\ufeffformat: 1\r\ntargets: {text}\r\n".encode())
    monkeypatch.setenv("ENGINESMITH_CONFIG", str(tmp_path / "config"))
    assert [find(name, tmp_path / "recipes").words[-1] for name in "ab"] == ["one", "three"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("format: 2\ntargets: {}", "is in format 2"),
        ("format: 1\ntargets:\n  nano:\n    adress: local", r"targets.yaml:4: unknown key .* Did you mean 'address'"),
    ],
)
def test_a_bad_targets_file(project, text, said):
    Path("targets.yaml").write_text(text)
    with pytest.raises(UsageError, match=said):
        find("nano")


def test_targets_never_share_a_folder(project):
    assert find("ssh://nano/a").slug != find("ssh://nano/b").slug
    project.targets(nano={"address": "local"})
    with pytest.raises(UsageError, match="share a folder"), targets.opened(["nano", "ssh://nano"]):
        pass
