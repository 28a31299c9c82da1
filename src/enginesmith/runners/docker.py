"""Run workers in a toolchain's image."""

import io
import os
import pickle
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from enginesmith import toolchains
from enginesmith.base import paths, progress, urls
from enginesmith.base.errors import EnginesmithError, HostError
from enginesmith.base.files import scratch_folder
from enginesmith.runners.base import ENVIRONMENT, Job, Log, Outcome, Runner, worker_folders
from enginesmith.runners.docker_client import DockerClient
from enginesmith.toolchains import Toolchain, context, environment
from enginesmith.toolchains.references import Reference


class DockerRunner(Runner):
    name = "docker"

    def __init__(self, locked_images: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.locked = dict(locked_images or {})
        self._images: dict[str, str] = {}
        self._verdicts: dict[str, Callable[[], None]] = {}

    @cached_property
    def engine(self) -> DockerClient:
        engine = DockerClient()
        progress.say(f"Runner: docker, on the engine at {urls.public(engine.address)}")
        return engine

    def resolve(self, toolchain: Toolchain) -> str:
        from enginesmith.runners import images

        return str(images.resolve(self.engine, toolchain.source))

    def source(self, toolchain: Toolchain) -> Reference:
        """What to pull for a toolchain: the lock's digest, from wherever the settings say."""
        source = toolchain.source
        if toolchain.name not in self.locked:
            return source
        locked = Reference.parse(self.locked[toolchain.name])
        if source.digest and source.digest != locked.digest:
            raise HostError(
                f"The image of {toolchain.name} has changed: it is {source}, and the lock has {locked}. "
                "If that is what you want, run `enginesmith lock` on the recipe."
            )
        return source._replace(digest=locked.digest)

    def image(self, toolchain: Toolchain, rebuild: bool = False) -> str:
        """The id of a toolchain's image, which is pulled or built if need be."""
        image = self._prepare(toolchain, rebuild)
        self._confirm_tag(toolchain)
        return image

    def _prepare(self, toolchain: Toolchain, rebuild: bool = False) -> str:
        """Like `image`, but the registry may still be answering: a stage need not wait for it to start."""
        engine = self.engine
        from enginesmith.runners import images

        if toolchain.name not in self._images or rebuild:
            source = self.source(toolchain)
            if source != toolchain.source:
                self._verdicts[toolchain.name] = images.watch_tag(engine, source)
            found = images.find(engine, source)
            if not found or not (toolchain.finished or images.find_built(engine, toolchain, found)):
                self._confirm_tag(toolchain)  # before minutes are spent
            found = found or images.pull(engine, source)
            image_id = found.id if toolchain.finished else images.build(engine, toolchain, found, rebuild)
            self._images[toolchain.name], self.used[toolchain.name] = image_id, str(found.source)
        return self._images[toolchain.name]

    def execute(self, job: Job) -> Outcome:
        self._prepare(job.toolchain)
        from enginesmith.runners.containers import ROOT

        places = {name: f"in/{index}/{path.name}" for index, (name, path) in enumerate(job.inputs.items())}
        inputs = {places[name]: path for name, path in job.inputs.items()}
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            talk, log = Path(scratch), Log()
            inside = {name: f"{ROOT}/{place}" for name, place in places.items()}
            (talk / "job.json").write_bytes(job.describe(inside, f"{ROOT}/out", f"{ROOT}/talk/reply.json"))
            (talk / "reply.json").touch()
            words = [f"{ROOT}/code/workers/{job.worker}.py", f"{ROOT}/talk/job.json"]
            mounts = inputs | worker_folders("code"), {"out": job.out, "talk": talk}
            status = self.python(job.toolchain, words, *mounts, log.show, ENVIRONMENT)
            reply = (talk / "reply.json").read_bytes()
        return Outcome(status, reply, log.tail, {inside[name]: str(path) for name, path in job.inputs.items()})

    def python(
        self,
        toolchain: Toolchain,
        words: Sequence[str],
        inputs: Mapping[str, Path],
        outputs: Mapping[str, Path],
        on_line: Callable[[bytes], None],
        settings: Mapping[str, str],
        gpu: bool = False,
    ) -> int:
        """Run a toolchain's Python with these arguments. See `containers.Command` for the rest."""
        image = self._prepare(toolchain)
        from enginesmith.runners import containers

        program, search_paths = interpreter(toolchain)
        command = containers.Command(image, [program, *words], inputs, outputs, {**search_paths, **settings}, gpu=gpu)
        status = containers.run(self.engine, command, on_line)
        if status == -signal.SIGKILL:
            with self.engine.explained("answer"):  # an engine that is shutting down kills its containers
                self.engine.api.ping()
        self._confirm_tag(toolchain)
        return status

    def call[Result](self, function: Callable[..., Result], *arguments: Any, writes: Path) -> Result:
        # The caller's copy of the package is the one that runs, since the store files results under its digest.
        inputs, packed = {"package": paths.PACKAGE}, io.BytesIO()

        class Packer(pickle.Pickler):
            def persistent_id(self, value: Any) -> str | None:
                if not isinstance(value, Path):
                    return None
                if value == writes:
                    return "result"
                inputs[key := str(len(inputs))] = value
                return key

        Packer(packed, protocol=4).dump((function, arguments, EnginesmithError))
        request = {"call": packed.getvalue().hex(), "result": writes.name}
        with scratch_folder(writes.parent) as out:
            value: Result = self.run(toolchains.load(context.SLIM), "package_call", request, inputs, out)["value"]
            (out / writes.name).replace(writes)
        return value

    def shell(self, toolchain: Toolchain, words: Sequence[str]) -> NoReturn:
        # Docker's own client handles the terminal: raw mode, resizing and signals.
        if not shutil.which("docker"):
            raise HostError("A shell in an image needs the `docker` command. Install it, or use `--runner local`.")
        image, engine = self.image(toolchain), self.engine
        options = ["--rm", "--interactive", "--network=none", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
        options += [f"--user={engine.user}", f"--memory={engine.memory_limit}", f"--entrypoint={words[0]}"]
        options += [f"--env={name}={value}" for name, value in {"HOME": "/tmp", **interpreter(toolchain)[1]}.items()]
        if sys.stdin.isatty() and sys.stdout.isatty():
            options.append("--tty")
        if engine.may_share_files:
            here = os.getcwd().replace('"', '""')  # the option is a row of CSV
            options += [f'--mount=type=bind,"source={here}",target=/data', "--workdir=/data"]
        os.execvp("docker", ["docker", "run", *options, image, *words[1:]])

    def repair(self, toolchain: Toolchain) -> str:
        if toolchain.finished:
            return f"{toolchain.source} was not made from these pins. Name an image that was, or change the pins."
        if toolchain.preinstalled:
            return f"Choose a base image other than {toolchain.source}, or change the pins."
        return f"Check its Dockerfile, and run `enginesmith toolchain-build {toolchain.name} --again`."

    def _confirm_tag(self, toolchain: Toolchain) -> None:
        if verdict := self._verdicts.get(toolchain.name):
            verdict()


def interpreter(toolchain: Toolchain) -> tuple[str, dict[str, str]]:
    """The Python in a toolchain's image, and the settings that show it the locked packages and no others."""
    if toolchain.preinstalled:
        return "python3", {"PYTHONPATH": str(environment.site_packages(toolchain, Path(context.PREFIX)))}
    return f"{context.PREFIX}/bin/python", {"LD_LIBRARY_PATH": f"{context.PREFIX}/lib", "PYTHONPATH": ""}
