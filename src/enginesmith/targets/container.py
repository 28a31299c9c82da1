"""A TensorRT container, on the Docker engine that the runner would use."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from enginesmith import toolchains
from enginesmith.base.errors import HostError
from enginesmith.contract.records import JsonObject, TargetFacts
from enginesmith.runners.base import worker_folders
from enginesmith.runners.docker import DockerRunner, interpreter
from enginesmith.runners.docker_client import PLATFORM, Unreachable
from enginesmith.targets.base import Listener, Target
from enginesmith.targets.worker import RUN_ONCE
from enginesmith.toolchains.references import Reference


class Container(Target):
    def __init__(
        self,
        name: str,
        libraries: Sequence[str],
        image: str,
        python: str | None,
        home: Path,
        locked_images: Mapping[str, str] | None,
    ) -> None:
        """`image` is a toolchain's name, or any image's."""
        super().__init__(name, libraries)
        self.runner = DockerRunner(locked_images)
        self.toolchain = toolchains.load(image, [home]) if image in toolchains.available([home]) else None
        self.reference = self.toolchain.source if self.toolchain else Reference.parse(image)
        own_python, self.environment = interpreter(self.toolchain) if self.toolchain else ("python3", {})
        self.python = python or own_python
        self._is_running = False

    @cached_property
    def _image(self) -> tuple[str, str]:
        """The image's id, and its name with its digest."""
        try:
            engine = self.runner.engine
        except Unreachable as error:
            raise HostError(f"{error.cause}. Start it, or choose another target.") from None
        if self.toolchain:
            return self.runner.image(self.toolchain), self.runner.used[self.toolchain.name]
        from enginesmith.runners import images

        image = images.obtain(engine, self.reference, platform=None)
        return image.id, str(image.source)

    def probe(self) -> TargetFacts:
        image = self._image[1]
        if self.toolchain:
            self.runner.versions(self.toolchain)  # which fails unless they are the pinned ones
        facts = super().probe() | {"image": image}
        return facts | {"toolchain": self.toolchain.name} if self.toolchain else facts

    def execute(self, job: JsonObject, files: Mapping[str, Path], out: Path) -> JsonObject:
        image = self._image[0]
        from enginesmith.runners import containers

        root, listener = containers.ROOT, Listener(self.say)
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            request = Path(scratch, "request.json")
            inside = {role: f"{root}/in/{role}" for role in files}
            request.write_text(json.dumps({"job": job, "files": inside, "out": f"{root}/out"}))
            command = containers.Command(
                image,
                [self.python, *RUN_ONCE, f"{root}/code", f"{root}/request.json"],
                {**worker_folders("code"), "request.json": request, **{f"in/{role}": files[role] for role in files}},
                {"out": out},
                self.environment | {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility"},
                gpu=True,
                platform=PLATFORM if self.toolchain else None,
            )
            self._is_running = True
            try:
                status = containers.run(self.runner.engine, command, listener.hear)
            finally:
                self._is_running = False
        return listener.outcome(self.python, status)

    def close(self) -> None:
        super().close()
        if self._is_running:  # in another thread, so this is an interrupt
            from enginesmith.runners import containers

            containers.remove_all()
