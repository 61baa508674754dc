"""A mechanism as its table sets it up, with the options that every mechanism takes."""

import inspect
from dataclasses import dataclass, replace

from tracestore.errors import InputError
from tracestore.live.config import Config
from tracestore.live.plugins import load
from tracestore.live.protocols import Mechanism, SetupError, State, Takeover
from tracestore.live.steering.mechanisms import Adviser, Rewind, Stronger
from tracestore.messages.delivery import DELIVERIES, Delivery, checked_delivery

_NO_ADVICE = "there is no advice to deliver. Give a message to steer with, or an arm that advises."


@dataclass(frozen=True)
class Arm:
    """A mechanism, and how its advice is to arrive."""

    mechanism: Mechanism
    deliver: Delivery = "user"

    @classmethod
    def configured(cls, config: Config, name: str) -> "Arm":
        """What `[mechanisms.NAME]` describes, or else the built-in mechanism of that name."""
        table = f"mechanisms.{name}"
        options = config.section(table)
        deliver: Delivery = "user"
        with config.blame(table):
            if "deliver" in options and not _is_own_option(config, name):
                deliver = checked_delivery(options.pop("deliver"))
                tables = config.section("mechanisms") | {name: options}
                config = replace(config, data=config.data | {"mechanisms": tables})
        return cls(config.build("mechanism", table, name), deliver)

    @classmethod
    def saying(cls, text: str) -> "Arm":
        return cls(lambda state: text)

    def delivering(self, deliver: str | None) -> "Arm":
        """The same with this delivery in place of its own, if one is given."""
        if deliver is None:
            return self
        if isinstance(self.mechanism, Rewind | Takeover):
            raise InputError(_NO_ADVICE)
        return replace(self, deliver=checked_delivery(deliver))

    @property
    def model(self) -> str | None:
        """The model that a built-in mechanism asks."""
        asks = isinstance(mechanism := self.mechanism, Adviser | Stronger | Takeover)
        return getattr(mechanism, "model", None) if asks else None

    def advise(self, state: State) -> str | Takeover | None:
        advice = self.mechanism(state)
        if not isinstance(advice, str | Takeover | None):
            raise SetupError(
                f"a mechanism must return text or None, or a Takeover, not {advice!r:.80}."
            )
        return advice


def check_delivery(deliver: str | None, steer: str | None, arm: str | None) -> None:
    """Refuses a delivery that is unknown, or that has neither a message nor a mechanism."""
    if deliver is not None and checked_delivery(deliver) and steer is None and arm is None:
        raise InputError(_NO_ADVICE)


def arm_label(
    config: Config | None, arm: str | None, steer: str | None, deliver: str | None
) -> str | None:
    """Another delivery than its table's is another condition, which must not share its cells."""
    if arm is None or steer is not None:
        return arm
    own = config.section(f"mechanisms.{arm}").get("deliver", "user") if config else "user"
    return arm if deliver in (None, own) else f"{arm}-{deliver}"


def _is_own_option(config: Config, name: str) -> bool:
    """A user's mechanism may have had an option called `deliver` before all had one."""
    options = config.section(f"mechanisms.{name}")
    use = options.get("use", name)
    if not (isinstance(use, str) and callable(build := load("mechanism", use, config.folder))):
        return False
    parameters = inspect.signature(build).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return "deliver" in parameters or (takes_any and options["deliver"] not in DELIVERIES)
