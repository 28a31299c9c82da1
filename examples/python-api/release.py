"""Build, check and publish a recipe: release.py RECIPE REPOSITORY."""

import sys

import enginesmith


def release(recipe: str, repository: str) -> None:
    built = enginesmith.build(recipe, until="verify", runner="local")
    for name, report in built["verification"].items():
        print(f"{name}: passed on {report['samples']} samples" if report["passed"] else f"{name}: {report['problem']}")
    for jetpack in ("4.6.1", "5.1"):
        print(f"JetPack {jetpack}: {enginesmith.check(recipe, jetpack=jetpack)['verdict']}")
    published = enginesmith.publish(built["folder"], repository)
    print(f"published {published['name']} {published['version']}")


if __name__ == "__main__":
    try:
        release(*sys.argv[1:])
    except enginesmith.EnginesmithError as error:
        print(error, file=sys.stderr)
        sys.exit(error.status)
