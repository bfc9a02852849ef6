import pytest

from tests.fakes import Say
from tests.support.providers import KEY
from tests.support.shell import loaded_shell


@pytest.mark.parametrize("as_kernel", [True, False])
@pytest.mark.parametrize("line", ["", "--vs gateway"])
def test_a_key_that_the_model_repeats_is_not_shown(connect, capsys, line, as_kernel):
    connect().default = Say(f"It is {KEY} today.", reasoning=f"I saw {KEY} there.")
    with loaded_shell(as_kernel=as_kernel) as shell:
        shell.run_cell_magic("llm", line, "What is in the picture?")
    shown = capsys.readouterr().out
    assert "It is [masked] today." in shown and KEY not in shown
