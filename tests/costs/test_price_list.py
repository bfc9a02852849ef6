"""Our reading of genai-prices' data file, held against the package's own answers."""

import dataclasses
import importlib.util
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from nbprovider import Usage
from nbprovider.costs import price_list, rates
from nbprovider.providers.catalog import PROFILES
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import route_for

TYPES = {row.prices: type for type, row in PROFILES.items() if row.prices not in ("", "free")}
# Before and after dated changes, and in and out of off-peak hours.
MOMENTS = [datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=150 * n, hours=4.5 * n) for n in range(7)]


@pytest.fixture(autouse=True)
def nothing_remembered():
    caches = (price_list.listed_model, price_list._entries, rates._listed_rates)
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


def entries_of(vendor):
    providers = {provider.id: provider for provider in get_snapshot().providers}
    vendors = [vendor, *(providers[vendor].fallback_model_providers or ())]
    return [entry for each in vendors for entry in providers[each].models]


def words_in(clause):
    (value,) = dataclasses.asdict(clause).values()
    return re.findall(r": '([^']+)'", str(value)) if isinstance(value, list) else [value]


@pytest.mark.parametrize("vendor", TYPES)
def test_every_id_finds_the_entry_that_the_package_finds(vendor):
    ids = {word.lower() for entry in entries_of(vendor) for word in (entry.id, *words_in(entry.match))}
    ids |= {re.sub(r"-(20\d\d)-(\d\d)-", r"-\1\2", id) for id in ids} | {f"{id}-x" for id in sorted(ids)[::9]}
    for model in ids:
        ours, theirs = price_list.read_entry(vendor, model), price_list.import_entry(vendor, model)
        assert (ours and ours.id) == (theirs and theirs.id), model


@pytest.mark.parametrize("vendor", TYPES)
def test_every_model_costs_what_the_package_says(vendor):
    compared = 0
    for entry in get_snapshot().find_provider(None, vendor, None).models:
        model = words_in(entry.match)[0]
        route = route_for(Provider("p", TYPES[vendor]), model)
        tiers = [v.when for v in entry.price_variants or () if set(v.when) in ({"service_tier"}, {"speed"})]
        for context in (None, *tiers):
            tier = context and next(iter(context.values()))
            for moment, size in zip(MOMENTS, (900, 300_000) * 4, strict=False):
                if not (ours := rates.rates_for(route, tier, size, moment.timestamp())):
                    continue
                usage = genai_prices.Usage(
                    input_tokens=size, cache_read_tokens=300, cache_write_tokens=200, output_tokens=70
                )
                theirs = genai_prices.calc_price(
                    usage,
                    route.quirks.full_id(model),
                    provider_id=vendor,
                    genai_request_timestamp=moment,
                    price_context=context,
                )
                expected = pytest.approx(float(theirs.total_price))
                assert ours.cost(Usage(size, 70, 300, 200)) == expected, (entry.id, tier, moment)
                compared += 1
    assert compared > len(MOMENTS)


@pytest.mark.parametrize(
    ("old", "new", "cost"),
    [
        ("input_mtok=Decimal('2.5')", "input_mtok=Decimal('7')", 7),
        ("    ", "\t", 2.5),
        ("\n            ModelInfo(", " ModelInfo(", 2.5),
        ("ClauseEquals", "ClauseOfANewKind", 2.5),
    ],
)
def test_a_later_release_is_read_or_else_imported(tmp_path, monkeypatch, old, new, cost):
    source = Path(genai_prices.__file__).with_name("data.py").read_text(encoding="utf-8")
    (tmp_path / "data.py").write_text(source.replace(old, new), encoding="utf-8")
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda _: SimpleNamespace(origin=tmp_path / "__init__.py")
    )
    route = route_for(Provider("openai", "openai"), "gpt-4o")
    assert rates.rates_for(route, None, 0, MOMENTS[-1].timestamp()).input == cost
