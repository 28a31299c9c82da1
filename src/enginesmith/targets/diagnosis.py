"""The first real cause in a log from TensorRT, trtexec or a converter."""

import re
from pathlib import Path
from typing import NamedTuple

import yaml

from enginesmith.contract.faults import first_error


class Symptom(NamedTuple):
    code: str
    pattern: str
    cause: str
    fix: str
    follows: bool = False
    survivable: bool = False


LONGEST_LINE = 2000
COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
CHATTER = re.compile(r"\[[VI]\] |VERBOSE: |INFO: ")  # most of a large log
WARNING = re.compile(r"\[W\] |(?i:warning)| [WI] tensorflow/")
# Failures that TensorRT's logger does not mark: Python's, the shell's, and those that another logger prints.
UNMARKED = re.compile(
    r"^[\w.]*(?:Error|Exception)(?::.*)?$|^.*(?:(?:Parser|Validator) error|Segmentation fault).*", re.M
)
SYMPTOMS = [
    Symptom(**entry) for entry in yaml.load(Path(__file__).with_name("symptoms.yaml").read_bytes(), yaml.CSafeLoader)
]


class Diagnosis(NamedTuple):
    code: str | None  # None if the cause is not known
    line_number: int | None
    line: str | None
    cause: str
    fix: str


def explain(log: str) -> Diagnosis:
    """A real cause outranks an unknown error, and that a line that only follows from one."""
    lines = [
        "" if CHATTER.search(line) and not first_error(line) else line[:LONGEST_LINE].rstrip()
        for line in COLOUR.sub("", log).splitlines()
    ]
    text, found = "\n".join(lines), []
    for rank, symptom in enumerate(SYMPTOMS):
        for match in re.finditer(symptom.pattern, text, re.MULTILINE):
            line = text[text.rfind("\n", 0, match.start()) + 1 : match.end()]
            if not (symptom.survivable and WARNING.search(line)):
                found.append((symptom.follows, text.count("\n", 0, match.end() - 1), rank, match))
                break
    unknown = first_error(text) or next((match[0].strip() for match in UNMARKED.finditer(text)), None)
    for follows, index, rank, match in sorted(found, key=lambda entry: entry[:3]):
        if not follows or not unknown or re.search(SYMPTOMS[rank].pattern, unknown):
            symptom, groups = SYMPTOMS[rank], [group for group in match.groups() if group]
            return Diagnosis(symptom.code, index + 1, lines[index].strip(), symptom.cause.format(*groups), symptom.fix)
    number = next((number for number, line in enumerate(lines, 1) if unknown and unknown in line), None)
    cause = (
        "This error is not one that enginesmith knows." if unknown else "The log holds no error that enginesmith knows."
    )
    return Diagnosis(None, number, unknown, cause, "Run `enginesmith check` on the model.")
