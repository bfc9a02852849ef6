"""What can go in a batch."""

from nbprovider.engine.run import Run
from nbprovider.errors import InputError
from nbprovider.providers.catalog import PROFILES
from nbprovider.providers.routes import Route

_LIVE_PARAMS = ("service_tier", "serviceTier", "speed", "background", "fallbacks")


def refusal(run: Run, route: Route) -> InputError | None:
    """Why this job cannot be bought in batches, if it cannot."""
    options = run.options
    reasons = {
        "--tool": (run.toolbox is not None, "each round of tools would wait for a batch of its own"),
        "--fallback": (options.get("fallback"), "a batch goes to one model"),
        "--fast": (options.get("fast"), "a batch has a tier of its own"),
        "--tier": (options.get("tier"), "a batch has a tier of its own"),
    } | {f"--param {name}": (name in run.request.params, "it is for live calls") for name in _LIVE_PARAMS}
    for flag, (is_given, why) in reasons.items():
        if is_given:
            cause = f"--batch cannot be used with {flag}, since {why}. Nothing was sent."
            return InputError(cause, "Leave out one of them.")
    name, wires = route.provider.name, route.provider.profile.batch_wires
    if not wires:
        able = ", ".join(profile.id for profile in PROFILES.values() if profile.batch_wires)
        return InputError(
            f"`{name}` has no batch API that nbprovider speaks. Nothing was sent.",
            f"Leave out --batch, or use a model of: {able}.",
        )
    if route.wire not in wires:
        return InputError(
            f"`{name}` takes no batch over {route.wire}. Nothing was sent.",
            f"Run `%llm set {name} transport={wires[0]}`.",
        )
    return None
