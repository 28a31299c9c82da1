"""The connection to a Docker engine, and what each of its failures means."""

import errno
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from enginesmith.base import urls
from enginesmith.base.errors import HostError, UsageError

PLATFORM = "linux/amd64"
ANSWER_SECONDS = 10
OR_LOCAL = "or use `--runner local`"


class Unreachable(HostError):
    """No engine answers. `cause` is the message without its next step."""

    def __init__(self, cause: str, step: str) -> None:
        super().__init__(f"{cause}. {step}, {OR_LOCAL}.")
        self.cause = cause


class DockerClient:
    """The engine that DOCKER_HOST names, or else that of the current context."""

    def __init__(self) -> None:
        named = os.environ.get("DOCKER_HOST", "")
        if named.startswith("unix:///") and _absent(named.removeprefix("unix://")):
            raise _stopped(named)  # without waiting for the SDK to load
        from enginesmith.runners.sdk import docker

        try:
            self._endpoint = docker.utils.kwargs_from_env() if named else _current_context()
            self.address: str = self._endpoint["base_url"]
            docker.utils.parse_host(self.address)
            if self.address.startswith("ssh://"):
                self._endpoint["base_url"] = _with_ssh_port(self.address)
        except (docker.errors.DockerException, ValueError) as error:
            raise UsageError(
                f"Docker's settings are wrong: {error}. Check DOCKER_HOST, DOCKER_CERT_PATH and `docker context ls`."
            ) from None
        with self.explained("answer"):
            with self.connect(ANSWER_SECONDS, docker.constants.MINIMUM_DOCKER_API_VERSION) as probe:
                version = probe.version(api_version=False)["ApiVersion"]
            self.api = self.connect(None, version)  # a pull, a build or a stage may be silent for long

    def connect(self, timeout: float | None, version: str | None = None) -> Any:
        """A client with connections of its own."""
        from enginesmith.runners.sdk import docker

        version = version or self.api.api_version
        client = docker.APIClient(**self._endpoint, version=version, timeout=timeout, use_ssh_client=True)
        client.trust_env = False  # or REQUESTS_CA_BUNDLE would replace the engine's own certificate authority
        return client

    @cached_property
    def info(self) -> dict[str, Any]:
        with self.explained("describe itself"):
            info: dict[str, Any] = self.api.info()
        return info

    def has(self, security_option: str) -> bool:
        return any(f"name={security_option}" in option for option in self.info.get("SecurityOptions") or ())

    @property
    def user(self) -> str:
        """The calling user, as a container sees them. A rootless engine maps them to root."""
        return "0:0" if self.has("rootless") else f"{os.getuid()}:{os.getgid()}"

    @property
    def may_share_files(self) -> bool:
        """Whether a container could use this user's files in place."""
        return "unix://" in self.address and not self.has("userns") and not self.has("selinux")

    @property
    def memory_limit(self) -> int:
        """ENGINESMITH_MEMORY, or three quarters of the engine's memory."""
        chosen = os.environ.get("ENGINESMITH_MEMORY", "").strip()
        if not chosen:
            return int(self.info["MemTotal"]) * 3 // 4
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *([mg])i?b?", chosen.lower())
        size = int(float(match[1]) * (1 << (20 if match[2] == "m" else 30))) if match else 0
        if size < 6 << 20:  # Docker's own minimum
            raise UsageError(f"ENGINESMITH_MEMORY is {chosen!r}. Give a size such as 512m or 8g.")
        return size

    @contextmanager
    def explained(self, action: str) -> Iterator[None]:
        """Turn whatever the SDK raises into a message. `action` completes "Docker could not"."""
        import http.client

        import requests
        import urllib3

        from enginesmith.runners.sdk import docker

        try:
            yield
        except docker.errors.APIError as error:
            raise HostError(f"Docker could not {action}: {reason(error)}. Check the engine, {OR_LOCAL}.") from None
        except (
            docker.errors.DockerException,
            requests.RequestException,
            urllib3.exceptions.HTTPError,
            http.client.HTTPException,
            ConnectionError,
        ) as error:
            raise self._unreachable(error) from None

    def _unreachable(self, error: BaseException) -> Unreachable:
        address, text = urls.public(self.address), f"{error} {error!r}"
        if "Permission denied" in text:
            return Unreachable(
                f"This user may not use the Docker engine at {address} (permission denied)",
                "Join the docker group and log in again, or set up rootless Docker",
            )
        if "SSL" in text:
            return Unreachable(
                f"The Docker engine at {address} and this machine do not accept each other's certificates",
                "Check DOCKER_CERT_PATH or the context",
            )
        if address.startswith("ssh://"):
            return Unreachable(f"No Docker engine answers at {address}", "Check that `docker ps` works over ssh there")
        if "timed out" in text:
            return Unreachable(f"The Docker engine at {address} does not answer in time", "Restart it")
        if hasattr(self, "api"):
            return Unreachable(f"The Docker engine at {address} stopped while in use", "Start it again")
        return _stopped(address)


def reason(error: Any) -> str:
    """What the engine said, from an API error or from a line of a stream."""
    return " ".join(str(getattr(error, "explanation", None) or error).split()).rstrip(".")


def _stopped(address: str) -> Unreachable:
    return Unreachable(f"No Docker engine is running at {address}", "Start Docker")


def _absent(socket: str) -> bool:
    try:
        os.stat(socket)
    except OSError as error:
        return error.errno == errno.ENOENT
    return False


def _with_ssh_port(address: str) -> str:
    """The address with its port: without one the SDK insists on 22, whatever the user's ssh settings say."""
    if not shutil.which("ssh"):
        raise Unreachable(f"The Docker engine at {urls.public(address)} needs the `ssh` command", "Install it")
    url = urlsplit(address)
    if url.port:
        return address
    settings = subprocess.run(["ssh", "-G", "--", url.netloc], stdin=subprocess.DEVNULL, capture_output=True).stdout
    port = re.search(rb"^port (\d+)", settings, re.M)
    return f"ssh://{url.netloc}:{int(port[1])}" if port else address


def _current_context() -> dict[str, Any]:
    from docker.context import ContextAPI, config

    name = os.environ.get("DOCKER_CONTEXT") or config.get_current_context_name() or "default"
    # The SDK would fall back to the default engine, which is not the one that was asked for.
    endpoint: dict[str, Any] = ContextAPI.kwargs_from_context(name)
    if not endpoint:
        raise UsageError(f"Docker has no context {name!r}. Choose one from `docker context ls`, {OR_LOCAL}.")
    return endpoint
