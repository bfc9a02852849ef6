"""Long runs of random edits in a browser, on each host."""

import pytest

from tests.support.page_edits import HOSTS, numbering_lab, play


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seed", range(10, 14))
@pytest.mark.parametrize("host", HOSTS)
def test_the_request_equals_the_page_above_the_cell(host, seed, tmp_path):
    with numbering_lab(tmp_path, **HOSTS[host]) as (lab, server):
        play(lab, server, host, seed, rounds=5)
