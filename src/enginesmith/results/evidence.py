"""What a manifest's checks show of its build, and which failures outlast a later check."""

from enginesmith.contract.records import JsonObject

OWN_SAMPLES = "own_samples"  # in a file's report: the name and sha256 of the user's samples that it was checked on
FAILURES = "failed_on_own_samples"  # in a manifest: those reports that failed, each with its file's name and sha256
NOTE = "A failure stands"


def doubt(manifest: Manifest) -> str | None:
    """Why the build does not count as verified, or None if it does."""
    try:
        reports = dict(manifest.get("verification") or {})
        engines = {f"The engine for {each['target']}": each for each in manifest["engines"] if "error" not in each}
        on_gpu = {name: record.get("verification") or {"passed": None} for name, record in engines.items()}
        for name, report in (reports | on_gpu).items():
            if report["passed"] is False:
                samples = f" on {report[OWN_SAMPLES]['name']}" if OWN_SAMPLES in report else ""
                return _sentences(f"{name} failed its verification{samples}", report.get("problem"))
        # An engine that passed was built from the converted model, and speaks for what the CPU could not run.
        for name, report in (on_gpu or reports).items():
            if report["passed"] is not True:
                return _sentences(f"{name} is not verified", report.get("problem"))
    except (LookupError, TypeError, ValueError, AttributeError):
        return "The manifest's record of its verification is damaged."
    return None if reports or engines else "The build was never verified."


def keep_failures(earlier: Manifest, manifest: Manifest, fresh: JsonObject) -> JsonObject:
    """`manifest`, in which a file that failed on the user's samples stays failed until it passes on them.

    `fresh` holds this run's reports. A failure is remembered even while its file is not in the folder.
    """
    failures = [failure for failure in earlier.get(FAILURES, ()) if not _is_outdated(failure, manifest, fresh)]
    failures += [
        {"file": name, "sha256": manifest["artifacts"][name], "report": report}
        for name, report in fresh.items()
        if report["passed"] is False and OWN_SAMPLES in report and name in manifest["artifacts"]
    ]
    if not failures and FAILURES not in manifest:
        return manifest
    standing = {each["file"]: each["report"] for each in failures if each["file"] in manifest["artifacts"]}
    notes = [note for note in manifest["notes"] if not note.startswith(NOTE)]
    notes += [
        f"{NOTE}: {name} failed on {report[OWN_SAMPLES]['name']}, and has not changed since. "
        "`publish` refuses it until `enginesmith verify --samples` passes on those."
        for name, report in standing.items()
        if report != fresh.get(name)
    ]
    result = {key: value for key, value in manifest.items() if key != FAILURES} | {"notes": notes}
    if standing:
        result["verification"] = manifest.get("verification", {}) | standing
    return result | ({FAILURES: failures} if failures else {})


def _is_outdated(failure: JsonObject, manifest: Manifest, fresh: JsonObject) -> bool:
    """Whether the file has changed, or has just been judged on the same samples or on a new version of them."""
    if manifest["artifacts"].get(failure["file"], failure["sha256"]) != failure["sha256"]:
        return True
    report = fresh.get(failure["file"], {})
    is_judged = report.get("passed") is not None
    return is_judged and bool(report.get(OWN_SAMPLES, {}).items() & failure["report"][OWN_SAMPLES].items())


def _sentences(claim: str, problem: str | None) -> str:
    return f"{claim}: {problem.rstrip('.')}." if problem else f"{claim}."
