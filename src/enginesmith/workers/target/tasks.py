"""What the worker can be asked to do.

A job is JSON: {"task": ..., "model_format": ..., "signature": ..., "settings": ..., "libraries": [paths here]}.
Its files are named by role: model, calibration, timing_cache, engine, samples, library.0, library.1, ...
"""

import os
from typing import Any, Callable, Dict, List

from ...contract import preflight, releases, settings
from ...contract.records import Binding, BuiltPlan, JsonObject, TargetFacts, Verification
from . import cuda, probe, tensorrt_api
from .log import logged

Files = Dict[str, str]
Say = Callable[[str], None]

LOG = "log.txt"


def perform(job: JsonObject, files: Files, out: str, say: Say = lambda _: None) -> Any:
    """Do a job in this process, which TensorRT may abort. Results and the log are written in `out`."""
    job = dict(job, settings=settings.complete(job.get("settings")))
    with logged(os.path.join(out, LOG)):
        return TASKS[job["task"]](job, files, out, say)


def libraries(job: JsonObject, files: Files) -> List[str]:
    sent = [files[role] for role in sorted(files) if role.startswith("library.")]
    return [*map(os.path.expanduser, job.get("libraries", ())), *sent]


def _probe(job: JsonObject, files: Files, out: str, say: Say) -> TargetFacts:
    return probe.probe(job.get("folder") or out, libraries(job, files))


def _build(job: JsonObject, files: Files, out: str, say: Say) -> BuiltPlan:
    facts = probe.probe(out, libraries(job, files))
    preflight.check(facts, job["model_format"], job["signature"]["plugins"], job["settings"])
    preflight.check_room(facts, os.path.getsize(files["model"]))
    from . import building, deterministic_build

    if releases.has_timing_cache(facts["tensorrt"]):
        deterministic_build.hold_still()
    return building.build(job, files, out, facts, say)


def _open(job: JsonObject, files: Files) -> Any:
    from .building import read
    from .session import Session

    tensorrt_api.load_plugins(libraries(job, files))
    return Session(read(files["engine"]), job["settings"]["cuda_graph"], job["settings"]["dla"])


def _filled(inputs: JsonObject, batch: int) -> JsonObject:
    """Repeated where needed to fill whole batches, so that every place in one is checked."""
    count = len(next(iter(inputs.values())))
    return {name: array[[at % count for at in range(count + -count % batch)]] for name, array in inputs.items()}


def _for_engine(bindings: List[Binding], inputs: JsonObject) -> JsonObject:
    from .network import to_engine

    return {entry["name"]: to_engine(entry, inputs[entry["name"]]) for entry in bindings if entry["role"] == "input"}


def _verify(job: JsonObject, files: Files, out: str, say: Say) -> Verification:
    from ...contract import sample_file
    from ...contract.compare import compare

    say("Comparing the engine with the original model")
    signature, chosen = job["signature"], job["settings"]
    samples = sample_file.for_precision(sample_file.read(files["samples"]), signature, chosen["precision"])

    def judge(actual: JsonObject) -> Verification:
        return compare(signature, samples.outputs, actual, chosen["tolerance"], chosen["stated"])

    with _open(job, files) as session:
        inputs = _for_engine(job["bindings"], _filled(samples.inputs, session.batch))
        report = judge(session.run(inputs))
        if report["passed"] and session.batch > 1:  # a plugin may be right on full batches alone
            singly = judge(session.run(inputs, at_once=1))
            problem = singly["problem"] and f"given one sample at a time, {singly['problem']}"
            report.update({"passed": not problem, "problem": problem, "singly": singly["outputs"]})
    return report


def _measure(job: JsonObject, files: Files, out: str, say: Say) -> JsonObject:
    from ...contract import sample_file
    from .measure import examine, measure

    say("Timing the engine")
    tensorrt_api.load_plugins(libraries(job, files))
    free = cuda.free_memory()
    with _open(job, files) as session:
        inputs = _filled(sample_file.read(files["samples"]).inputs, session.batch)
        for name, array in _for_engine(job["bindings"], inputs).items():
            session.inputs[name][...] = array[: session.batch]
        result = measure(session, job["seconds"])
        if job.get("examine"):
            result.update(examine(session))
        result["memory"] = {
            "plan": os.path.getsize(files["engine"]),
            "scratch": session.engine.scratch_size(),
            "buffers": sum(array.nbytes for array in [*session.inputs.values(), *session.outputs.values()]),
            "gpu_in_all": max(0, free - cuda.free_memory()),
        }
    return result


TASKS: Dict[str, Callable[[JsonObject, Files, str, Say], Any]] = {
    "probe": _probe,
    "build": _build,
    "verify": _verify,
    "measure": _measure,
}
