"""The model of the parser, and the rewriter, against the real parser on graphs that nobody chose."""

import contextlib

from enginesmith.backends import loading
from enginesmith.backends.uff import conversion, order
from enginesmith.formats.uff import writer
from enginesmith.graph import registration
from enginesmith.graph.request import Request
from enginesmith.lowering import dispatch
from tests.backends.uff.support import assert_same, run, run_converted


def test_every_graph_gives_tensorflows_result(random_graphs, parser, tmp_path):
    rewritten = 0
    for graph in random_graphs:
        signature = conversion.convert(graph.pb, tmp_path / "model.uff", Request(list(graph.outputs)))
        found = run_converted(parser, tmp_path / "model.uff", signature, graph.inputs)
        for ours, theirs in zip(found, graph.outputs.values(), strict=True):
            assert_same(ours, theirs)
        rewritten += any("rewritten" in note for note in signature["notes"])
    assert 0.3 < rewritten / len(random_graphs) < 0.8  # both routes were tried


def test_a_graph_is_seldom_rewritten_without_need(random_graphs, parser, tmp_path):
    needless = set()
    for graph in random_graphs[:80]:
        request = Request(list(graph.outputs))
        if not any("rewritten" in note for note in conversion.convert(graph.pb, tmp_path / "a.uff", request)["notes"]):
            continue
        lowering = dispatch.lowered(loading.load(graph.pb, request).graph, for_uff=True)
        writer.write(order.arrange(lowering.graph, lowering.biases), tmp_path / "direct.uff")
        for way in registration.candidates(lowering.inferred, {}):
            with contextlib.suppress(RuntimeError, AssertionError, KeyError):
                found = run(parser, tmp_path / "direct.uff", way, lowering.graph.outputs, graph.inputs)
                for ours, theirs in zip(found, graph.outputs.values(), strict=True):
                    assert_same(ours, theirs)
                needless.add(graph.pb)
    assert len(needless) <= 2
