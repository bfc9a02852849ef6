"""The manual agrees with the code, and its examples run."""

import ast
import json
import re
from pathlib import Path

import pytest

import nbprovider
from nbprovider.engine.options import Options
from nbprovider.providers.catalog import PROFILES
from nbprovider.providers.checks import PROVIDER_KEYS, ROOT_KEYS
from nbprovider.providers.config import parse_config
from scripts.generate_docs import DOCS, generated_files
from tests.fakes import Say
from tests.support.kernel import Kernel
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
# What examples use without defining it.
PRELUDE = """
%reset -f
%reload_ext nbprovider
%llm replay off
%llm budget off
from typing import Literal
import dask.dataframe, nbprovider, pandas, pathlib
Topic = Literal["bug", "billing", "praise"]
tickets = pandas.DataFrame({"customer name": ["Ann", "Bo"], "text": ["It crashed", "Love it"]})
gold = tickets.assign(label=["bug", "praise"])
ddf = dask.dataframe.from_pandas(tickets, npartitions=1)
handbook = "Refunds take five days. " * 500
pathlib.Path("inbox").mkdir()
pathlib.Path("inbox/flowers.txt").write_text("Tulip Ltd asks for 120.50.")
"""


def text_of(page):
    return page.read_text("utf-8")


def fences(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", text_of(page))


def named_in(*pages):
    spans = re.findall(r"`([^`\n]+)`", "".join(text_of(DOCS / page) for page in pages))
    return set(re.findall(r"\w+", " ".join(spans)))


def test_generated_parts_are_current():
    stale = [path.name for path, text in generated_files().items() if text_of(path) != text]
    assert stale == [], "run scripts/generate_docs.py"


def test_the_example_config_loads_with_every_provider():
    text = re.sub(r"(?m)^# ?", "", text_of(DOCS / "config.example.toml"))
    assert {block.type for block in parse_config(text, Path()).blocks.values()} == set(PROFILES)


def test_every_setting_option_and_public_name_is_documented():
    assert {*PROVIDER_KEYS, *ROOT_KEYS} - named_in("configuration.md") == set()
    assert set(Options.__annotations__) - named_in("python.md") == set()
    public = {name for name in dir(nbprovider) if not name.startswith("_") and "ipython" not in name}
    assert public - named_in("python.md", "configuration.md", "smoke.md") == set()


def test_type_checkers_see_the_same_public_names():
    tree = ast.parse(text_of(Path(nbprovider.__file__)))
    imports = [node for block in tree.body if isinstance(block, ast.If) for node in block.body]
    declared = {name.asname: (node.module, name.name) for node in imports for name in node.names}
    assert declared.keys() == set(dir(nbprovider)) - {"__version__"}
    for name, (module, original) in declared.items():
        assert getattr(nbprovider, name) is getattr(__import__(module, fromlist=[original]), original)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_config_examples(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", text_of(file))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
    assert all(parse_config(example, page).blocks for example in fences(page, "toml"))


def instance_of(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if "items" in schema:
        return [instance_of(schema["items"])]
    if "properties" in schema:
        return {name: instance_of(child) for name, child in schema["properties"].items()}
    return "text" if schema["type"] == "string" else 1


def obliging(seen):
    _, typed, schema = seen.prompt.partition("matching this JSON Schema:\n")
    return Say(json.dumps(instance_of(json.loads(schema))) if typed else "An answer of several words. " * 20)


@pytest.fixture(scope="module")
def kernel():
    with Kernel() as kernel:
        yield kernel


@pytest.mark.parametrize(
    "page", [page for page in PAGES if fences(page, "python")], ids=lambda page: page.name
)
def test_examples_run(page, kernel, connect, home, tmp_path):
    servers = [connect(type) for type in ("openai", "anthropic", "ollama")]
    for server in servers:
        server.default, server.models = obliging, ["llama3.1"]
    environment = {"NBPROVIDER_HOME": str(home), "FAKE_KEY": servers[0].key}
    start = f"import os\nos.environ.update({environment!r})\nos.chdir({str(tmp_path)!r})\n{PRELUDE}"
    for cell in (start, *fences(page, "python")):
        run = kernel.run(cell)
        assert run.status == "ok", f"{cell}\n{run.error}"
    assert [server.rejections for server in servers] == [[], [], []]
