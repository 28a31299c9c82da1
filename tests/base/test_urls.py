import pytest

from enginesmith.base.urls import public, redact


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@ss@host:8443/a.h5?token=x#y", "https://host:8443/a.h5"),
        ("https://host/net@2/a.h5", "https://host/net@2/a.h5"),
        ("https://host?mail=me@there&token=x", "https://host"),
        ("http://token@[::1]:80/a.h5", "http://[::1]:80/a.h5"),
        ("https://me:pa/ss@host/a.h5", "https://..."),
        ("unix:///run/engine.sock", "unix:///run/engine.sock"),
    ],
)
def test_only_secrets_are_left_out(url, shown):
    assert public(url) == shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("pip: 401 for 'https://me:pw@host/simple?key=x'.", "pip: 401 for 'https://host/simple'."),
        ("(sftp://me:pw@host/a) and https://token@host", "(sftp://host/a) and https://host"),
        ("Write ssh://user@host, or docker://ubuntu:22.04@sha256:ab12.", None),
    ],
)
def test_secrets_leave_any_message(text, shown):
    assert redact(text) == (shown or text)
