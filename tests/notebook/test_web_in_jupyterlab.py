"""Searches, sources and images on the page."""

import io

import pytest
import tomlkit
from PIL import Image

from nbprovider.notebook.page.marks import answers_in
from nbprovider.notebook.page.rebuild import prompt_cell, rebuilt
from tests.fakes import FakeServer, Say
from tests.support.lab import Lab

SOURCES = [
    ("https://www.met.test/oslo?a=1&b=2", "Oslo: the forecast for today"),
    ("https://news.test/rain", "<img src=x onerror=alert(1)> $x$ **rain**"),
    ("javascript:alert(1)", "Not a web page"),
]


def png():
    file = io.BytesIO()
    Image.radial_gradient("L").resize((240, 120)).save(file, "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def server():
    with FakeServer("gemini") as server:
        yield server


@pytest.fixture(scope="module")
def lab(server, tmp_path_factory):
    home = tmp_path_factory.mktemp("settings")
    block = {"name": "gemini", "type": "gemini", "base_url": server.root}
    (home / "config.toml").write_text(tomlkit.dumps({"provider": [block]}))
    with Lab(
        tmp_path_factory.mktemp("lab"), env={"NBPROVIDER_HOME": str(home), "GOOGLE_API_KEY": server.key}
    ) as lab:
        yield lab


def test_searches_sources_and_images(lab, server):
    def check():
        links = notebook.output_area(1).locator("a")
        links.first.wait_for()
        assert [link.get_attribute("href") for link in links.all()] == [
            *(url for url, _ in SOURCES[:2]),
            "https://search.test/?q=weather%20in%20Oslo",
        ]
        text = notebook.text(1)
        assert f"[1] {SOURCES[0][1]} · met.test" in text and f"[2] {SOURCES[1][1]}" in text
        assert "[3] Not a web page" in text and "1 web search ·" in text and "searching…" not in text
        assert notebook.output_area(1).locator("img").count() == 0
        for index in (2, 3):
            image = notebook.output_area(index).locator("img").first
            assert image.evaluate("async image => (await image.decode(), image.naturalWidth)") == 240

    cells = [
        "%load_ext nbprovider",
        "%%llm --tool web\nWeather in Oslo?",
        "%%llm\nDraw it",
        "%%llm --vs gemini/gemini-3.5-flash-lite --tool web\nDraw it again",
        "%llm show",
    ]
    with lab.open(cells) as notebook:
        notebook.run(0)
        server.queue(
            Say("It **rains** in Oslo.", searches=["weather in Oslo"], sources=SOURCES, stall_after=1)
        )
        notebook.run(1, wait=False)
        notebook.wait_for(1, "weather in Oslo · searching…")
        server.release()
        notebook.wait()
        server.queue(Say("Here it is.", images=[png()]))
        notebook.run(2)
        many = [(f"https://site{n}.test/", f"Page {n}") for n in range(14)]
        server.default = Say("Again.", searches=["rain"], sources=many, images=[png()])
        notebook.run(3)
        check()
        notebook.run(4)
        notebook.wait_for(4, "Web search: rain")
        assert notebook.output_area(4).locator("img").count() == 1
        notebook.save()
        notebook.reopen()
        check()
    assert server.rejections == []


def test_a_shared_notebook_gives_its_sources_to_the_next_model(lab, server):
    many = [(f"https://site{n}.test/a?b=1&c=2", f"Page <{n}>") for n in range(14)]
    server.queue(Say("It **rains**.", searches=["rain"], sources=many))
    with lab.open(["%load_ext nbprovider", "%%llm --tool web\nWeather?"]) as notebook:
        notebook.run(0), notebook.run(1)
        [answer] = answers_in(notebook.save().cells[1].outputs)
    turn, _ = rebuilt("", prompt_cell("%%llm --tool web\nWeather?"), answer)
    assert turn.messages[1].text.startswith(f"It **rains**.\n\nSources\n[1] Page <0> {many[0][0]}\n")
