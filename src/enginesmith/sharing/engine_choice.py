"""Choosing, among published engines, the one that a target can run."""

from collections.abc import Sequence

from enginesmith import targets
from enginesmith.base.errors import EnginesmithError, HostError
from enginesmith.contract import platforms, preflight
from enginesmith.contract.records import EngineRecord, PlatformId, TargetFacts
from enginesmith.contract.settings import platform_name


def choose(engines: Sequence[EngineRecord], target: str) -> EngineRecord:
    """`target` is a platform's name, or a machine, which is asked what it is."""
    if not engines:
        raise HostError("This version has no engine. Download it without --target, or build one and publish it.")
    by_platform = {platform_name(record["platform"]): record for record in engines}
    if target in by_platform:
        return by_platform[target]
    try:
        with targets.opened([target]) as (machine,):
            facts = machine.probe()
        if not (facts["gpu"] and facts["tensorrt"]):
            raise HostError(f"{machine.name} has no working GPU and TensorRT. See `enginesmith doctor`.")
    except EnginesmithError as error:
        hint = f"To choose without asking a machine, give --target one of: {', '.join(by_platform)}."
        raise type(error)(f"{error} {hint}") from None
    here = preflight.identity(facts)
    reasons = {name: _mismatch(record["platform"], facts) for name, record in by_platform.items()}
    if fitting := [name for name, reason in reasons.items() if not reason]:
        return by_platform[platform_name(here) if platform_name(here) in fitting else fitting[0]]
    lines = [f"No published engine fits {machine.name}.", *(f"  {name}: {why}" for name, why in reasons.items())]
    raise HostError("\n".join([*lines, "Build one with `enginesmith build RECIPE --target`, and publish it."]))


def _mismatch(platform: PlatformId, facts: TargetFacts) -> str | None:
    if reason := platforms.mismatch(platform, facts["tensorrt"], facts["gpu"]):
        return reason
    here = preflight.identity(facts)
    if platform["machine"] != here["machine"]:
        return f"it was built on {platform['machine']}, and this is {here['machine']}"
    if platform["multiprocessors"] != here["multiprocessors"]:  # an AGX Xavier and a Xavier NX share their name
        return f"its GPU had {platform['multiprocessors']} multiprocessors, and this has {here['multiprocessors']}"
    return None
