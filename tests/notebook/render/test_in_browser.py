import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from nbconvert import HTMLExporter

from tests.notebook.render.scenes import ANSWER, Screen, attacks, stream
from tests.support.lab import Lab
from tests.support.needs import ROOT

PRELUDE = "from tests.notebook.render.scenes import *\nshell = get_ipython()\n"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), env={"PYTHONPATH": ROOT}) as lab:
        yield lab


@pytest.fixture
def trap():
    """A server that notes what is fetched from it."""
    fetched = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_error(404)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", fetched
        server.shutdown()


def test_an_answer_reads_the_same_live_and_shared(lab):
    def check():
        area = notebook.output_area(0)
        area.locator("mjx-container").nth(1).wait_for()
        assert area.locator("mjx-container").count() == 2
        assert area.locator(".nbp-mathml:visible").count() == 0
        text = notebook.text(0)
        for expected in ("$5 and $10", "List<int>", r"\(\d+\) costs $c $d", "$HOME/$USER", "$0.00042"):
            assert expected in text
        assert text.index("Let me look") < text.index("querying") < text.index("Why March dips")
        assert "Totals come" not in text
        area.get_by_text("Reasoning").click()
        assert "Totals come first." in notebook.text(0)
        colour = "node => getComputedStyle(node).color"
        assert area.locator(".k").first.evaluate(colour) != area.locator("h2").evaluate(colour)
        names = ("acme/large", "acme/small", "other/model")
        boxes = [notebook.output_area(1).get_by_text(name, exact=True).first.bounding_box() for name in names]
        assert boxes[0]["y"] == boxes[1]["y"] == boxes[2]["y"]
        assert boxes[0]["x"] < boxes[1]["x"] < boxes[2]["x"]

    with lab.open([PRELUDE + "everything(shell)", "comparison(shell)"]) as notebook:
        notebook.run(0)
        notebook.run(1)
        check()
        notebook.reopen()
        assert (
            notebook.page.evaluate("jupyterapp.shell.currentWidget.content.widgets[0].model.trusted") is False
        )
        check()


def test_an_answer_needs_nothing_of_jupyterlabs(lab):
    """As in Colab, whose frames have no MathJax and no colours for code."""
    stream(screen := Screen(), ANSWER)
    with lab.browser.new_page() as page:
        page.set_content(screen.sent[-2]["text/html"])
        assert page.locator("math:visible").count() == 2
        assert "frac" not in page.inner_text("body")
        colour = "node => getComputedStyle(node).color"
        assert page.locator(".k").first.evaluate(colour) != page.locator("pre").evaluate(colour)
        page.locator("pre").click()
        assert (
            page.evaluate("getSelection().toString()")
            == ANSWER.split("```")[1].removeprefix("python").strip()
        )


def test_an_answer_grows_can_be_stopped_and_is_shown_to_its_end(lab):
    slow = """view = answer_view(shell)
try:
    for n in range(10_000):
        view.show([TextDelta(f"word{n} ")])
        time.sleep(0.02)
except KeyboardInterrupt:
    view.abort("stopped")"""
    long = r"stream(shell, 'Sales fell in *March*, and rose again.\n\n' * 2500 + 'Last words.', gap=0.0001)"
    with lab.open([PRELUDE + slow, "pass", long]) as notebook:
        notebook.run(0, wait=False)
        notebook.wait_for(0, "word20 ")
        notebook.interrupt()
        notebook.wait_for(0, "Stopped.")
        assert "word20" in notebook.text(0)
        notebook.delete(1)
        notebook.run(1)
        notebook.wait_for(1, "Last words.")
        notebook.wait_for(1, "tokens/s")


def test_model_text_runs_and_fetches_nothing(lab, trap):
    url, fetched = trap
    with lab.open([PRELUDE + f"everywhere(shell, attacks({url!r}))"]) as notebook:

        def settle(page):
            page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
            page.wait_for_timeout(1000)
            assert not fetched
            assert not page.evaluate("window.ran")

        notebook.run(0)
        settle(notebook.page)

        exported = lab.browser.new_page()
        # The template's own scripts come from a CDN, which a test must not call.
        exported.route(lambda address: not address.startswith(url), lambda route: route.abort())
        exported.set_content(HTMLExporter().from_notebook_node(notebook.save())[0])
        assert "<script>window.ran" in exported.inner_text("body")
        settle(exported)
        exported.close()

        notebook.reopen()
        notebook.wait_for(0, "<script>")
        settle(notebook.page)

    control = f"display({{'text/markdown': {attacks(url)!r}}}, raw=True)"
    with lab.open(["pass"]) as notebook:
        notebook.edit(0, control)
        notebook.run(0)
        notebook.page.wait_for_function("window.ran")
        for _ in range(100):
            if {"/image", "/img", "/frame", "/style", "/css"} <= set(fetched):
                return
            notebook.page.wait_for_timeout(100)
        pytest.fail(f"Raw Markdown fetched only {fetched}, so the trap proves little.")
