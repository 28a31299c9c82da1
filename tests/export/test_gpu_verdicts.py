from tests.export import gpu_cases


def test_the_files_that_a_gpu_has_judged_are_still_written_and_were_right():
    """After a change to what is written, gpu_cases.py says how to get new verdicts."""
    written = {gpu_cases.digest(content) for _, content, _ in gpu_cases.files()}
    verdicts = gpu_cases.verdicts()
    assert [entry["case"] for key, entry in verdicts.items() if key not in written] == []
    assert {entry["verdict"] for entry in verdicts.values()} == {"right"}
