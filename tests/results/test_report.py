import base64
from html.parser import HTMLParser

from enginesmith.base.files import hash_file
from enginesmith.formats.tensorflow import reader, writer

ODD = "<script>&\"'x"


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_follows_the_build(project, board):
    project.targets(board=board())
    project.run("uff", "relu.yaml")
    assert "Not verified" in Page(project.results).texts

    record = project.build()
    project.run("bench", "relu.yaml", "--target", "board", "--seconds", "0")
    page = Page(project.results)
    digests = [record["engine"]["sha256"], *(hash_file(project.results / name) for name in ("model.pb", "model.uff"))]
    assert {"Built, and verified in TensorRT", "onnxruntime", record["trtexec"], *digests} <= set(page.texts)
    assert {binding["name"] for binding in record["bindings"]} <= set(page.texts)
    [picture] = page.sources
    assert (
        (project.results / "bench" / "board.svg").read_bytes().startswith(base64.b64decode(picture.partition(",")[2]))
    )

    written = (project.results / "report.html").stat().st_mtime_ns
    project.run("build", "relu.yaml", "--until", "verify")
    assert (project.results / "report.html").stat().st_mtime_ns == written
    assert "report" not in (project.results / "manifest.json").read_text()

    project.recipe("act_tanh")  # the timings were another model's
    (project.results / "bench" / "mine.json").write_text("[")
    project.run("uff", "relu.yaml")
    assert Page(project.results).sources == []


def test_a_failed_target_is_shown(project, board):
    project.targets(board=board(error=1.1))
    project.recipe(precision="fp16")
    message = project.build(status=1)
    texts = Page(project.results).texts
    assert "No engine for board" in texts
    assert message.removeprefix("board:").rstrip() in texts


def test_users_text_stays_text(project):
    graph = reader.read(project.folder / "model.pb")
    graph.add(f"{ODD}/out", "Tanh", [list(graph.nodes)[-1]])
    writer.write(graph, project.folder / f"{ODD}.pb")
    project.write(f"{ODD}.yaml", source={"frozen": {"graph": f"{ODD}.pb"}})
    project.run("uff", f"{ODD}.yaml")
    page = Page(project.folder / "artifacts" / ODD)
    assert "script" not in page.tags
    assert {ODD, f"{ODD}.pb", f"{ODD}/out"} <= set(page.texts)


def test_the_engine_of_a_bare_uff_names_its_reference(project, board):
    project.targets(board=board())
    project.run("convert", "model.pb", "relu.uff")
    project.write("relu.yaml", source={"uff": {"graph": "relu.uff"}})
    assert project.build()["verification"]["passed"]
    assert any(text.startswith("Compared with the source UFF file's") for text in Page(project.results).texts)
