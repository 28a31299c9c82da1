"""A recipe's folder of results, and the manifest that describes it.

Nothing in the folder is replaced or removed but files that enginesmith wrote and that nobody has changed since.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import cast

from enginesmith.base import portable
from enginesmith.base.errors import HostError, ModelError, UsageError
from enginesmith.contract.records import EngineRecord
from enginesmith.results import evidence, ownership
from enginesmith.results.manifest import Manifest
from enginesmith.store.cache import Store, fingerprint

FORMAT = 1
MANIFEST = "manifest.json"
REPORT = "report.html"
RECEIPT = "receipt"

# Results of an earlier build stay valid while these, and the files that both builds made, are the same.
ORIGIN = ("enginesmith", "recipe", "inputs", "toolchain", "converter")
CHECKS = ("findings", "verification")


class Folder:
    def __init__(self, store: Store, path: Path, inputs: Iterable[Path]) -> None:
        self.store, self.path = store, path
        self.inputs = {file.resolve() for file in inputs}

    def read(self) -> Manifest:
        """The manifest that is there, or an empty one if it is missing, damaged or edited."""
        manifest = cast(Manifest, ownership.read_json(self.path / MANIFEST))
        try:
            version = int(manifest["format"])
            if version <= FORMAT:
                listed(manifest)
                return manifest
        except (ValueError, LookupError, TypeError, AttributeError):
            return {}
        raise UsageError(
            f"{self.path / MANIFEST} is in format {version}, and this release reads format {FORMAT}. "
            "Upgrade enginesmith, or choose another folder with --out."
        )

    def publish(self, manifest: Manifest, sources: Mapping[str, Path]) -> Manifest:
        """Copy `sources` in and write the manifest, with whatever an earlier build made that still holds."""
        for name in (*sources, MANIFEST):
            if (self.path / name).resolve() in self.inputs:
                raise UsageError(f"{self.path / name} is an input of this build. Choose another folder with --out.")
        manifest, earlier = portable.document(manifest), self.read()
        ownership.require_free(self.path / REPORT, _is_our_report)
        if self._update(earlier, manifest) == earlier and self._holds(earlier["artifacts"]):
            return earlier
        with self._locked():
            earlier = self.read()
            merged = self._update(earlier, manifest)
            made = manifest["artifacts"]
            due = {name: source for name, source in sources.items() if not self._holds({name: made[name]})}
            self.store.refuse_changed_inputs([made[name] for name in due])
            self._write(earlier, merged, due)
        return merged

    def export(self, sources: Mapping[str, Path]) -> None:
        """Copy in files that the next manifest will list, such as an engine's.

        The store remembers them, so that they can still be replaced if the run ends before that manifest.
        """
        with self._locked():
            due = [name for name, source in sources.items() if not self._holds({name: self.store.digest(source)})]
            self._refuse_to_lose(self.read(), due)
            for name in due:
                self.store.stage(RECEIPT, self._receipt(self.path / name, sources[name]), lambda _: None)
            self._export(sources)

    def lacking(self, manifest: Manifest) -> dict[str, str]:
        """The digests of the manifest's files that are not here."""
        return {name: digest for name, digest in listed(manifest).items() if not self._holds({name: digest})}

    def refuse_to_replace(self, manifest: Manifest) -> None:
        """Fail if a manifest from elsewhere would write outside the folder, or over a file of the user's."""
        own, names, due = {MANIFEST, REPORT}, listed(manifest).keys(), self.lacking(manifest)
        folders = {str(above) for name in names for above in Path(name).parents}
        if own & names or folders & (own | names):
            raise ModelError("The manifest lists files whose names collide. Check where it came from.")
        for name in (*sorted(own), *due):
            if not (self.path / name).parent.resolve().is_relative_to(self.path.resolve()):
                raise UsageError(f"A link leads {self.path / name} out of its folder. Choose another with --out.")
        self._refuse_to_lose(self.read(), due)

    def replace(self, manifest: Manifest, sources: Mapping[str, Path]) -> None:
        """Hold a manifest from elsewhere, and nothing of an earlier one. `sources` are the files that are lacking."""
        with self._locked():
            self._write(self.read(), manifest, sources)

    def _locked(self) -> AbstractContextManager[None]:
        return self.store.locked(self.store.root / "publish" / fingerprint(str(self.path.resolve())))

    def _refuse_to_lose(self, earlier: Manifest, names: Iterable[str]) -> None:
        """Fail unless the manifest, the report and these files can all be replaced."""
        written = {self.path / name: digest for name, digest in listed(earlier).items()}

        def is_ours(path: Path) -> bool:
            is_listed = self.store.digest(path) == written.get(path)
            return is_listed or self.store.find(RECEIPT, self._receipt(path, path)) is not None

        tests: dict[str, Callable[[Path], bool]] = dict.fromkeys(names, is_ours)
        tests |= {MANIFEST: lambda _: bool(earlier), REPORT: _is_our_report}
        ownership.refuse(self.path / name for name in tests if not ownership.is_free(self.path / name, tests[name]))

    def _receipt(self, path: Path, content: Path) -> list[str]:
        return [str(path.resolve()), self.store.digest(content)]

    def _write(self, earlier: Manifest, manifest: Manifest, sources: Mapping[str, Path]) -> None:
        self._refuse_to_lose(earlier, sources)
        kept = listed(manifest)
        for name, digest in listed(earlier).items():
            if name not in kept:
                self._remove(name, digest)
        self._export(sources)
        ownership.write_json(self.path / MANIFEST, manifest)

    def _export(self, sources: Mapping[str, Path]) -> None:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor() as pool:
            list(pool.map(self.store.export, sources.values(), [self.path / name for name in sources]))

    def _update(self, earlier: Manifest, manifest: Manifest) -> Manifest:
        return evidence.keep_failures(earlier, self._merge(earlier, manifest), manifest.get("verification", {}))

    def _merge(self, earlier: Manifest, manifest: Manifest) -> Manifest:
        if any(earlier.get(key) != manifest.get(key) for key in ORIGIN):
            return manifest
        made = manifest["artifacts"]
        if any(earlier["artifacts"].get(name, digest) != digest for name, digest in made.items()):
            return manifest
        later = {name: digest for name, digest in earlier["artifacts"].items() if name not in made}
        if not self._holds(later):
            return manifest
        engines = {record["target"]: record for record in earlier["engines"] if self._is_intact(record)}
        for record in manifest["engines"]:
            # A board that is out of reach today says nothing against the engine that it built before.
            if record.get("status") != HostError.status or record["target"] not in engines:
                engines[record["target"]] = record
        images = earlier["images"] | manifest["images"]  # a cached stage does not say where it first ran
        checked = cast(Manifest, {key: earlier.get(key) for key in CHECKS if key in earlier and key not in manifest})
        return (earlier if later else manifest | checked) | {"images": images, "engines": list(engines.values())}

    def _is_intact(self, engine: EngineRecord) -> bool:
        """An engine outlasts an edit of a text file beside it, such as its DeepStream config."""
        made = engine.get("files", {})
        exact = {name: digest for name, digest in made.items() if not name.endswith((".txt", ".log", ".py"))}
        return "error" not in engine and self._holds(exact) and all((self.path / name).is_file() for name in made)

    def _holds(self, digests: Mapping[str, str]) -> bool:
        return all(
            (self.path / name).is_file() and self.store.digest(self.path / name) == digest
            for name, digest in digests.items()
        )

    def _remove(self, name: str, digest: str) -> None:
        path = self.path / name
        inside = path.resolve().is_relative_to(self.path.resolve())
        if inside and path.resolve() not in self.inputs and self._holds({name: digest}):
            path.unlink()
            for folder in path.resolve().parents:
                if folder == self.path.resolve() or any(folder.iterdir()):
                    break
                folder.rmdir()


def write_report(path: Path, page: str) -> None:
    ownership.require_free(path, _is_our_report)
    ownership.write_markup(path, page)


def _is_our_report(path: Path) -> bool:
    return ownership.is_our_markup(path, b": build report</title>\n<style>\n:root { color-scheme: light dark; --line:")


def listed(manifest: Manifest) -> dict[str, str]:
    """Every file that a manifest vouches for."""
    if not manifest:
        return {}
    engines = {record["target"]: record.get("files", {}) for record in manifest["engines"]}
    return dict(manifest["artifacts"]) | {name: digest for made in engines.values() for name, digest in made.items()}
