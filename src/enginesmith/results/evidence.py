"""What a manifest's checks show of its build, and which failures outlast a later check."""

from enginesmith.contract.records import Verification
from enginesmith.results.manifest import Failure, Manifest

NOTE = "A failure stands"


def doubt(manifest: Manifest) -> str | None:
    """Why the build does not count as verified, or None if it does."""
    try:
        reports = dict(manifest.get("verification") or {})
        engines = {f"The engine for {each['target']}": each for each in manifest["engines"] if "error" not in each}
        unknown = Verification(passed=None, problem=None)
        on_gpu = {name: record.get("verification") or unknown for name, record in engines.items()}
        for name, report in (reports | on_gpu).items():
            if report["passed"] is False:
                samples = f" on {report['own_samples']['name']}" if "own_samples" in report else ""
                return _sentences(f"{name} failed its verification{samples}", report.get("problem"))
        # An engine that passed was built from the converted model, and speaks for what the CPU could not run.
        for name, report in (on_gpu or reports).items():
            if report["passed"] is not True:
                return _sentences(f"{name} is not verified", report.get("problem"))
    except (LookupError, TypeError, ValueError, AttributeError):
        return "The manifest's record of its verification is damaged."
    return None if reports or engines else "The build was never verified."


def keep_failures(earlier: Manifest, manifest: Manifest, fresh: dict[str, Verification]) -> Manifest:
    """`manifest`, in which a file that failed on the user's samples stays failed until it passes on them.

    `fresh` holds this run's reports. A failure is remembered even while its file is not in the folder.
    """
    failures = [
        failure for failure in earlier.get("failed_on_own_samples", ()) if not _is_outdated(failure, manifest, fresh)
    ]
    failures += [
        {"file": name, "sha256": manifest["artifacts"][name], "report": report}
        for name, report in fresh.items()
        if report["passed"] is False and "own_samples" in report and name in manifest["artifacts"]
    ]
    if not failures and "failed_on_own_samples" not in manifest:
        return manifest
    standing = {each["file"]: each["report"] for each in failures if each["file"] in manifest["artifacts"]}
    notes = [note for note in manifest["notes"] if not note.startswith(NOTE)]
    notes += [
        f"{NOTE}: {name} failed on {report['own_samples']['name']}, and has not changed since. "
        "`publish` refuses it until `enginesmith verify --samples` passes on those."
        for name, report in standing.items()
        if report != fresh.get(name)
    ]
    result = manifest | {"notes": notes}
    result.pop("failed_on_own_samples", None)
    if standing:
        result["verification"] = manifest.get("verification", {}) | standing
    return result | {"failed_on_own_samples": failures} if failures else result


def _is_outdated(failure: Failure, manifest: Manifest, fresh: dict[str, Verification]) -> bool:
    """Whether the file has changed, or has just been judged on the same samples or on a new version of them."""
    if manifest["artifacts"].get(failure["file"], failure["sha256"]) != failure["sha256"]:
        return True
    report = fresh.get(failure["file"])
    return (
        report is not None
        and report["passed"] is not None
        and bool(report.get("own_samples", {}).items() & failure["report"]["own_samples"].items())
    )


def _sentences(claim: str, problem: str | None) -> str:
    return f"{claim}: {problem.rstrip('.')}." if problem else f"{claim}."
