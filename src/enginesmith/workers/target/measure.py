"""Timing an engine."""

import time
from typing import Any, Callable, List

import numpy as np

from ...contract.records import JsonObject
from . import board
from .session import Session

WARM_UP_SHARE = 0.25
FEWEST_RUNS = 20
PROFILED_RUNS = 10
SLOWEST_LAYERS = 10


def measure(session: Session, seconds: float) -> JsonObject:
    """Time the session on the inputs that it holds. Each latency is sampled for `seconds`; times are in ms."""
    session.infer()
    result: JsonObject = {"plain": _time(session, session.launcher(session.batch, False), seconds)}
    graph = session.graph(session.batch)
    result["cuda_graph"] = graph and _time(session, graph, seconds)
    return result


def examine(session: Session) -> JsonObject:
    """What explains the times. The session is slow afterwards."""
    return {
        "clocks": _clocks_under_load(session),
        "power_mode": board.power_mode(),
        "slowest_layers": _slowest_layers(session),
    }


def _repeat(sample: Callable[[], float], seconds: float, fewest: int = FEWEST_RUNS) -> List[float]:
    times: List[float] = []
    end = time.perf_counter() + seconds
    while len(times) < fewest or time.perf_counter() < end:
        times.append(sample())
    return times


def _time(session: Session, launch: Callable[[], None], seconds: float) -> JsonObject:
    stream = session.stream

    def clocked(*steps: Callable[[], None]) -> Callable[[], float]:
        def sample() -> float:
            start = time.perf_counter()
            for step in steps:
                step()
            return (time.perf_counter() - start) * 1000

        return sample

    def copy() -> None:
        session.upload()
        session.download()

    alone = clocked(launch, stream.wait)
    _repeat(alone, seconds * WARM_UP_SHARE, 3)
    latency = _repeat(alone, seconds)
    with_copies = _repeat(clocked(session.upload, launch, session.download, stream.wait), seconds)
    typical = float(np.median(with_copies))
    return {
        "runs": len(latency),
        "latency_ms": _spread(latency),
        "with_copies_ms": _spread(with_copies),
        "gpu_ms": float(np.median(_repeat(lambda: stream.time(launch), 0))),
        "copies_ms": float(np.median(_repeat(lambda: stream.time(copy), 0))),
        "per_image_ms": typical / session.batch,
        "images_per_second": 1000 * session.batch / typical,
    }


def _spread(times: List[float]) -> JsonObject:
    return {"median": float(np.median(times)), "p99": float(np.percentile(times, 99))}


def _clocks_under_load(session: Session) -> JsonObject:
    """An idle GPU slows its clock, so keep it busy while asking."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(board.clocks)
        while not asked.done():
            session.infer()
    return asked.result()


def _slowest_layers(session: Session) -> List[Any]:
    times = session.engine.profile(list(session.addresses.values()), session.stream.handle.value, PROFILED_RUNS)
    typical = {name: float(np.median(values)) for name, values in times.items()}
    total = sum(typical.values()) or 1
    slowest = sorted(typical, key=typical.__getitem__, reverse=True)[:SLOWEST_LAYERS]
    return [{"name": name, "ms": typical[name], "share": typical[name] / total} for name in slowest]
