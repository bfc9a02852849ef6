"""The rules of a route's prompt cache."""

from nbprovider.costs.rates import is_local
from nbprovider.providers.routes import Route
from nbprovider.wire.caching import CacheRules
from nbprovider.wire.wires import declared_cache_rules

# Tokens, for a model whose own minimum is not published.
USUAL_MINIMUM = 1024
LARGEST_MINIMUM = 4096


def rules_for(route: Route) -> CacheRules:
    rules = CacheRules(lifetime=None) if is_local(route) else declared_cache_rules(route)
    return rules._replace(minimum=route.quirks.cache_minimum)
