import sys
import time

import pytest

from enginesmith.base import progress

pytestmark = pytest.mark.usefixtures("shown")


def test_a_log_gets_plain_lines_on_standard_error(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0.01)
    with progress.transfer("Downloading", 4_000_000) as advance:
        advance(1_000_000)
        time.sleep(0.2)
    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith("Downloading\n")
    assert "Downloading (1.0 of 4.0 MB, " in err
    assert "\x1b" not in err


def test_a_log_repeats_only_the_innermost_work(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0.2)
    with progress.activity("Tracing"), progress.activity("Installing"):
        time.sleep(0.5)
    assert capsys.readouterr().err.startswith("Tracing\nInstalling\nInstalling (")


def test_a_terminal_gets_a_bar_and_text_is_not_taken_for_markup(capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUICK_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress.activity("Freezing [/bold]"):
        while progress._display is None:
            time.sleep(0.01)
        time.sleep(0.2)
        progress.say("layer [red]")
    err = capsys.readouterr().err
    assert "\x1b" in err
    assert "layer [red]" in err
    assert err.count("Freezing [/bold]") > 1
    assert progress._display is None
