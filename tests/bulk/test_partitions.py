import subprocess
import sys

import cloudpickle
import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pydantic import BaseModel

from nbprovider import usage
from nbprovider.bulk.mapping import map
from nbprovider.costs.budget import budget
from nbprovider.errors import BudgetExceeded, ConfigError, InputError
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import keep_active
from tests.bulk.echo import PRICES, echoing
from tests.fakes import Fail, Say
from tests.support.providers import KEY

FRAME = pd.DataFrame({"text": [f"t{number}" for number in range(40)]}, index=range(100, 140))


@pytest.fixture
def partitioned():
    return dd.from_pandas(FRAME, npartitions=4)


@pytest.mark.own_transport
def test_two_worker_processes_use_the_callers_model_and_their_own_key(connect, partitioned, tmp_path):
    def calls_made():
        from nbprovider.costs.ledger import ledger

        return len(ledger.calls)

    default, chosen = echoing(connect), echoing(connect, name="chosen", prices=PRICES)
    keep_active(load_config(), "chosen/large", chosen=True)
    labels = map("@guide @text", partitioned, let={"guide": "Label", "my_key": KEY})
    assert KEY.encode() not in cloudpickle.dumps(dict(labels.__dask_graph__()))
    assert not chosen.requests
    # With no dashboard the scheduler still serves HTTP, by default on a fixed port.
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **loopback) as cluster,
        Client(cluster) as client,
    ):
        result = labels.compute()
        calls = client.run(calls_made)
        assert (len(calls), sum(calls.values()), calls_made()) == (2, 40, 0)

        late = map("Again: @text", partitioned)
        assert len(usage()) == 40
        budget.set(1)
        assert len(late.compute()) == 40
        # Last, since the other partitions go on after the first has failed.
        refused = map("Once more: @text", partitioned)
        budget.set(0)
        with pytest.raises(BudgetExceeded, match="nothing is left of the budget"):
            refused.compute()
    assert result.tolist() == [f"<Label {text}>" for text in FRAME.text]
    assert result.index.tolist() == FRAME.index.tolist()
    assert [seen.model for seen in chosen.requests] == ["large"] * 80
    assert not default.requests


def test_a_model_type_and_the_reasons(connect, partitioned):
    class Score(BaseModel):
        points: int

    server = echoing(connect)
    server.default = lambda seen: Fail(400, "No.") if seen.prompt.startswith("t15") else Say('{"points": 1}')
    lazy = map("@text", partitioned, type=Score, reasons=True)
    result = lazy.compute()
    assert result.dtypes.equals(lazy.dtypes)
    assert result.points.sum() == 39
    assert result.failure.dropna().to_dict() == {115: "gateway (400): No."}


def test_positions_are_apart_across_partitions(connect, partitioned):
    server = echoing(connect)
    server.default = lambda seen: Say(str(id(seen)))
    assert map("Invent a name.", partitioned.text.str.len()).compute(scheduler="sync").nunique() == 40


def test_nothing_is_sent_past_a_guard(connect, partitioned):
    server = echoing(connect, prices={"*": {"input": 0.0, "output": 1000.0}})
    with pytest.raises(InputError, match="Did you mean `@text`"):
        map("@txt", partitioned)
    with pytest.raises(BudgetExceeded, match="max_estimate=10"):
        map("@text", partitioned).compute()
    labels = map("@text", partitioned, max_estimate=10)
    connect.document["provider"][0]["base_url"] += "/elsewhere"
    connect.configure()
    with pytest.raises(ConfigError, match="base_url"):
        labels.compute()
    assert not server.requests


@pytest.mark.parametrize("per", [None, "month"])
def test_a_worker_that_cannot_share_the_ledger_refuses_under_a_cap(
    connect, partitioned, per, monkeypatch, tmp_path
):
    server = echoing(connect, prices=PRICES)
    labels = map("@text", partitioned)
    budget.set(100, per)
    sent = cloudpickle.dumps(dict(labels.__dask_graph__()))
    monkeypatch.setenv("NBPROVIDER_HOME", str(tmp_path))
    with pytest.raises(BudgetExceeded, match="another machine"):
        dask.get(cloudpickle.loads(sent), labels.__dask_keys__())
    assert not server.requests


def test_a_worker_that_the_kernel_did_not_start_keeps_to_its_budget(connect, partitioned):
    server = echoing(connect, prices={"*": {"input": 0.0, "output": 100.0}})
    server.default = Say("ok", usage={"input": 5, "output": 100})
    labels = map("@text", partitioned, max_tokens=300)
    budget.set(0.105)
    graph = cloudpickle.dumps((dict(labels.__dask_graph__()), labels.__dask_keys__()))
    worker = "import dask, pickle, sys; dask.get(*pickle.load(sys.stdin.buffer))"
    done = subprocess.run([sys.executable, "-c", worker], input=graph, capture_output=True)
    assert b"left of the budget" in done.stderr
    assert len(server.requests) == len(usage()) == 8
