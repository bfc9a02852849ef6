"""label-a-table.ipynb on a real model, which takes over a hundred answers."""

from tests.support.notebooks import run_notebook


def test_the_example_labels_its_table_on_the_embedded_model(smol_model, tmp_path):
    check = "assert labelled.topic.isin(list(queries)).all() and len(labelled) == 15"
    executed = run_notebook(
        "label-a-table.ipynb", tmp_path, {"NBPROVIDER_EXAMPLE_MODEL": smol_model}, then=check
    )
    assert executed.errors == []
    assert "60 of 60 done · 0 failed · 30 reused · free" in executed.text
    assert "45 reused · nothing sent" in executed.text
