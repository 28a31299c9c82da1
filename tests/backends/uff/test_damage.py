"""Files with a few bytes changed. Each task gives a result or a message, and never fails itself."""

import random

from tests.backends.uff.support import GOLDEN

FILES = sorted(path for path in GOLDEN.glob("*/*") if path.suffix in (".pb", ".uff") and path.stat().st_size < 9000)


def test_damaged_files(task, tmp_path):
    statuses = set()
    for seed in range(600):
        chance = random.Random(seed)
        original = chance.choice(FILES)
        content = bytearray(original.read_bytes())
        for _ in range(chance.choice([1, 1, 2, 4])):
            at = chance.randrange(min(len(content), 700))  # the nodes come before most weights
            content[at] = chance.choice([0, 1, 2, 127, 255, chance.randrange(256), content[at] ^ 1, content[at] ^ 8])
        (path := tmp_path / f"damaged{original.suffix}").write_bytes(content)
        mend = ["--fix", tmp_path / "out.uff"] if path.suffix == ".uff" else []
        for words in ["check", path, *mend], ["inspect", path], ["diff", path, original]:
            statuses.add(task(*words).status)
    assert statuses - {2} == {0, 1}
