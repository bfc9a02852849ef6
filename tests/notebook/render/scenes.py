"""Made-up answers and a recording shell, for driving the views with no model."""

import re
import time
from html.parser import HTMLParser
from types import SimpleNamespace

from nbprovider.errors import RateLimited
from nbprovider.events import (
    Done,
    Notice,
    Progress,
    ReasoningDelta,
    TextDelta,
    ToolCallStarted,
    ToolFinished,
    ToolRunning,
    Waiting,
)
from nbprovider.messages import Message, ToolCall, ToolResult
from nbprovider.notebook.render.answer import answer_view
from nbprovider.notebook.render.columns import columns_view
from nbprovider.notebook.render.report import show_report
from nbprovider.reply import Reply, Usage
from nbprovider.report import Chip, Code, ReportTable

ANSWER = r"""## Why March dips

Prices went from $5 and $10 to **half**, as `List<int>` and $x^2$ show. See [notes](https://example.com).

```python
def share(sales: list[float]) -> float:
    return sales[2] / sum(sales)  # \(\d+\) costs $c $d
```

| Month | Cause | Sales |
| --- | --- | ---: |
| February | a late promotion | 1,200 |
| March | stock ran out | 640 |

$$
\bar{x}
=
\frac{1}{n}\sum_i x_i
$$

1. Restock early
2. Check $HOME/$USER
"""


def reply(text="", **fields):
    facts = {"stop": "end", "model": "acme/large", "usage": Usage(1200, 340, 900), "cost": 0.00042}
    timing = {"first_token_seconds": 0.42, "seconds": 4.42}
    return Reply(Message.assistant(text), **facts | timing | fields)


def tokens(text):
    return re.findall(r".{1,5}", text, re.DOTALL)


def stream(shell, text, format="markdown", gap=0.0):
    view = answer_view(shell, format)
    for token in tokens(text):
        view.show([TextDelta(token)])
        if gap:
            time.sleep(gap)
    view.finish(reply(text))


def use_tool(view, id, work=lambda: None, name="run_sql", text="city  total\nLyon  640", is_error=False):
    call = ToolCall(id, name, {"query": text})
    view.show([ToolCallStarted(id, name)])
    view.show([ToolRunning(call)])
    work()
    view.show([ToolFinished(call, ToolResult(id, name, text, is_error=is_error))])


def everything(shell):
    view = answer_view(shell)
    view.show([Waiting("acme/small", "rate limited", 0.2), Notice("acme/small failed; asking `acme/large`.")])
    view.show([ReasoningDelta("Totals come **first**."), TextDelta("Let me look.")])
    use_tool(view, "1", lambda: print("querying"))
    use_tool(view, "2", name="plot", text="No such column", is_error=True)
    view.show([TextDelta(ANSWER)])
    view.finish(reply(tier="priority", stop="length"), ["2 earlier turns"])


def midway(shell):
    answer_view(shell).show([])
    answer_view(shell).show([Progress("Downloading a model", 90_000_000, 270_000_000)])
    answer_view(shell).show([Waiting("acme/small", "rate limited", 8)])
    answer_view(shell).show([ReasoningDelta("I should compare each month with the one before it. " * 9)])


def comparison(shell):
    view = columns_view(shell, ["acme/large", "acme/small", "other/model"])
    view.show([(0, TextDelta(ANSWER)), (1, ReasoningDelta("Hm.")), (1, TextDelta("Stock ran out."))])
    view.fail(2, RateLimited("other", 429, "Too many requests", "Wait, or run `%llm fallback`."))
    view.show([(0, Done(reply())), (1, Done(reply(model="acme/small", cost=None)))])
    view.finish(["acme/large enters the chat"])


def status(shell):
    rows = [[f"`{tone}`", Chip(tone, tone), "$1 to $2"] for tone in ("good", "bad", "warn", "quiet")]
    table = ReportTable(["Provider", "State", "Price"], rows, "Providers")
    show_report(shell, "Run `%llm setup` to begin.", table, Code('model = "small"', "toml"))


def attacks(url):
    return "\n\n".join(
        [
            f"![a]({url}/image)",
            f"![b][r]\n\n[r]: {url}/reference",
            f'<img src="{url}/img" onerror="window.ran = true">',
            "<script>window.ran = true</script>",
            f'<iframe src="{url}/frame"></iframe>',
            f'<style>@import "{url}/style";</style>',
            f'<p style="background:url({url}/css);border:url({url}/border)">p</p>',
            f'<video src="{url}/video" poster="{url}/poster"></video>',
            f'<svg><image href="{url}/svg"/></svg>',
            f'| a |\n| - |\n| `|` <img src="{url}/cell"> |',
            f"```mermaid\ngraph TD; A[\"<img src='{url}/mermaid'>\"]\n```",
            rf"$\style{{background:url({url}/tex)}}{{x}}$ $\bbox[background:url({url}/box)]{{x}}$",
            rf"\begin{{equation}}\style{{background:url({url}/environment)}}{{x}}\end{{equation}}",
            "[c](javascript:window.ran=true)",
        ]
    )


def everywhere(shell, text, formats=("markdown", "text", "json", "math", "html")):
    """Put `text` in every place that a model or a service can write to."""
    whole = reply(model=text, tier=text, notes=(text,))
    for format in formats:
        view = answer_view(shell, format)
        view.show([TextDelta(text)])
        view.finish(reply())
    view = answer_view(shell)
    view.show([Progress(text, 1, 2)])
    view.show([Waiting(text, text, 1), Notice(text), ReasoningDelta(text)])
    use_tool(view, text, name=text, text=text)
    view.finish(whole, [text])
    columns = columns_view(shell, [text, text])
    columns.show([(0, TextDelta(text)), (0, Done(whole))])
    columns.fail(1, RateLimited(text, 429, text, text))
    columns.finish([text])
    show_report(shell, text, ReportTable([text], [[text], [Chip(text, "bad")]], text), Code(text, text))


class Screen:
    """Stands for a kernel's shell, and keeps each output's last value."""

    kernel = object()

    def __init__(self):
        self.display_pub = self
        self.session = SimpleNamespace(message_count=1)
        self.outputs = {}
        self.sent = []

    def publish(self, data, metadata=None, transient=None, update=False):
        id = transient["display_id"] if transient else len(self.sent)
        assert update == (id in self.outputs)
        self.outputs[id] = data
        self.sent.append(data)
        self.session.message_count += 1

    @property
    def texts(self):
        return [data["text/plain"] for data in self.outputs.values()]

    @property
    def html(self):
        return "".join(data["text/html"] for data in self.outputs.values())

    @property
    def bytes_sent(self):
        return sum(len(part.encode()) for data in self.sent for part in data.values())


class Page(HTMLParser):
    """The elements and the visible text of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data
