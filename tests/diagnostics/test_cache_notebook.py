from tests.support.notebooks import read_notebook, run_notebook

NAME = "prompt-caching.ipynb"


def check(run):
    assert run.errors == []
    assert "No cache faults in 3 calls" in run.text
    assert "2 misses in 6 calls" in run.text
    assert "@now changed in the system prompt" in run.text
    assert run.text.count("In[6] (×2)") == 2
    assert "Every process on this machine" in run.text
    assert "A new question keeps the hit" in run.text


def test_it_is_saved_without_outputs():
    assert not any(cell.get("outputs") for cell in read_notebook(NAME).cells)


def test_it_runs_on_a_real_model_with_no_key(smol_model, tmp_path):
    check(run_notebook(NAME, tmp_path, {"NBPROVIDER_EXAMPLE_MODEL": smol_model}, timeout=240))


def test_it_runs_on_a_paid_provider(connect, tmp_path):
    server = connect("anthropic")
    run = run_notebook(NAME, tmp_path, {"NBPROVIDER_EXAMPLE_MODEL": "anthropic"})
    check(run)
    assert "with their real pauses" in run.text
    assert server.rejections == []
