"""What a token of a study costs, for the dry run."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from tracestore.live.cache import tokens
from tracestore.live.changes import agent_tables
from tracestore.live.config import Config
from tracestore.live.guesses import LINKED, Guesses, linked_runs, tokens_of
from tracestore.live.jobs import Done, Study
from tracestore.live.models.prices import Price
from tracestore.live.session import total_usage
from tracestore.schema.kinds import takeover_of

if TYPE_CHECKING:
    from tracestore.live.store import Store

_SAMPLED = 100


@runtime_checkable
class Advised(Protocol):
    """A study whose mechanisms or reviewers ask models of their own."""

    def shares(self, phase: str, store: "Store", done: Done) -> Mapping[str, float]:
        """By model, the part of the phase's tokens that goes on advice, reviews or linked runs."""


class Rates:
    """The agent's rate is what its finished branches cost, or else its price. It may be unknown."""

    def __init__(self, store: "Store", config: Config, finished: Sequence[str]) -> None:
        sample = finished[:: max(1, len(finished) // _SAMPLED)]
        actions = (e for branch in sample for e in store.events(branch) if e["kind"] == "action")
        usages = [e["usage"] for e in actions if "usage" in e and not takeover_of(e)]
        total = total_usage(usages) or {}
        mix = total if tokens(total) else Guesses.of(config).usage
        prices = _prices(config)
        own = prices.get(agent_tables(config)["model"].removeprefix("models."))
        own = own or max(prices.values(), key=lambda price: price.of(mix), default=None)
        self._store, self._agent = store, None if own is None else own.of(mix) / tokens(mix)
        if tokens(total) and all("cost" in usage for usage in usages):
            self._agent = float(total["cost"]) / tokens(total)
        # Other requests start otherwise than the agent's, so they miss the provider's cache.
        fresh = mix | {"cached_tokens": 0}
        self._others = {name: price.of(fresh) / tokens(mix) for name, price in prices.items()}
        linked = linked_runs(store, sample)
        if tokens_of(linked) and all(row["cost"] is not None for row in linked):
            self._others[LINKED] = sum(row["cost"] for row in linked) / tokens_of(linked)

    def of(self, study: Study, phase: str, done: Done) -> float | None:
        """The mean cost of a token. A model without a price is taken to cost as the agent does."""
        if (agent := self._agent) is None:
            return None
        shares = study.shares(phase, self._store, done) if isinstance(study, Advised) else {}
        extra = (share * (self._others.get(name, agent) - agent) for name, share in shares.items())
        return agent + sum(extra)


def _prices(config: Config) -> dict[str, Price]:
    found = {name: getattr(f, "keywords", {}).get("price") for name, f in config.models().items()}
    prices = {name: price for name, price in found.items() if isinstance(price, Price)}
    if asked := config.section("harness").get("prices"):
        # Which models it asks is not known yet, unless the runs' label names the agent's.
        named = {model: Price.model_validate(price) for model, price in asked.items()}
        prices[LINKED] = max(named.values(), key=lambda price: price.input)
        prices["agent"] = named.get(config.section("runs").get("agent", ""), prices[LINKED])
    return prices
