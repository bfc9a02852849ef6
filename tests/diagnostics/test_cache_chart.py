from types import SimpleNamespace

import pytest

from nbprovider import Usage
from nbprovider.diagnostics.cache.reports import ChartedCall
from nbprovider.notebook.charts import show_cache_chart
from tests.support.lab import Lab

COLD = ChartedCall("In[1]", Usage(3000, 5, 0, 2000, cache_reported=True), 1.5)
WARM = ChartedCall("In[2]", Usage(3000, 5, 2000, 0, cache_reported=True), 0.25)
SILENT = ChartedCall("<b>$x$</b>", Usage(1500, 5), None)


def charted(*bars):
    return SimpleNamespace(bars=lambda: list(bars))


def published(*bars):
    shown = {}
    publisher = SimpleNamespace(publish=lambda data, *_, **__: shown.update(data))
    show_cache_chart(SimpleNamespace(kernel=True, display_pub=publisher), charted(*bars))
    return shown


def test_a_terminal_gets_text(capsys):
    show_cache_chart(SimpleNamespace(), charted(COLD, WARM, SILENT))
    cold, warm, silent = (line.split() for line in capsys.readouterr().out.splitlines()[2:5])
    assert cold == ["In[1]", "▓" * 20 + "░" * 10, "3,000", "0%", "1.50", "s"]
    assert warm == ["In[2]", "█" * 20 + "░" * 10, "3,000", "66%", "0.25", "s"]
    assert silent[1:] == ["·" * 15, "1,500", "–", "–"]


def test_it_stays_small_and_labels_stay_text():
    html = published(SILENT, *[COLD, WARM] * 5000)["text/html"]
    assert len(html) < 40_000
    assert "mean of up to 251 calls" in html
    assert "<b>" not in html
    assert published() == {}


SHOW = """
from types import SimpleNamespace
from nbprovider import Usage
from nbprovider.diagnostics.cache.reports import ChartedCall
from nbprovider.notebook.charts import show_cache_chart

bars = [ChartedCall("In[2]", Usage(3000, 5, 1500, 500, cache_reported=True), 0.25)]
show_cache_chart(get_ipython(), SimpleNamespace(bars=lambda: bars))
"""
PAINTED = "spans => spans.map(span => [span.offsetWidth, getComputedStyle(span).backgroundColor])"


def test_it_shows_when_reopened_untrusted_with_no_kernel(tmp_path):
    with Lab(tmp_path) as lab, lab.open([SHOW]) as notebook:
        notebook.run(0)
        notebook.reopen()
        notebook.wait_for(0, "read from the cache")
        widths, colours = zip(*notebook.output_area(0).locator("td span").evaluate_all(PAINTED), strict=True)
    assert widths == pytest.approx((180, 60, 120), abs=1)
    assert len({*colours} - {"rgba(0, 0, 0, 0)"}) == 3
