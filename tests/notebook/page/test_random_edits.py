"""One round of every edit on each host. tests/soak plays many more."""

import pytest

from tests.support.page_edits import HOSTS, numbering_lab, play


@pytest.mark.parametrize(("seed", "host"), list(enumerate(HOSTS)))
def test_the_request_equals_the_page_above_the_cell(seed, host, tmp_path):
    with numbering_lab(tmp_path, **HOSTS[host]) as (lab, server):
        play(lab, server, host, seed, rounds=1)
