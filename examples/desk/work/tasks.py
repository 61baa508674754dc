"""Generates a synthetic task from its name: the records, a customer's request, and the answer."""

import copy
import random
from dataclasses import dataclass
from typing import Any

NAMES = ["ada", "ben", "cleo", "dev", "eva", "finn", "gus", "hana", "ivo", "june", "kai", "lena"]
ITEMS = ["lamp", "kettle", "chair", "clock", "mirror", "blender", "tent", "helmet", "rug", "camera"]
STREETS = ["Oak", "Mill", "Park", "Hill", "Lake", "King", "Elm", "Bay"]
# What a customer may ask for, and how often. The right way takes from four to eight steps.
WISHES = {
    ("refund",): 3,
    ("redirect",): 3,
    ("cancel", "cancel"): 1,
    ("cancel", "refund"): 2,
    ("cancel", "redirect"): 1,
    ("refund", "redirect"): 1,
    ("cancel", "refund", "redirect"): 1,
    ("cancel", "cancel", "refund", "redirect"): 1,
}


@dataclass
class Task:
    request: str
    records: dict[str, Any]
    calls: list[tuple[str, dict[str, Any]]]
    """One right way to do it."""
    wanted: dict[str, Any]
    """The orders as they must be at the end."""


def generate(name: str) -> Task:
    chance = random.Random(name)
    (wishes,) = chance.choices(list(WISHES), list(WISHES.values()))
    records = _records(chance, len(wishes) + 1)
    wanted, customer = copy.deepcopy(records["orders"]), {"email": records["email"]}
    sentences = [f"List the orders of {records['email']}."]
    calls: list[tuple[str, dict[str, Any]]] = [("list_orders", customer)]
    chosen = chance.sample(sorted(wanted), len(wishes))
    for wish, order_id in zip(chance.sample(wishes, len(wishes)), chosen, strict=True):
        order, which = wanted[order_id], {"order_id": order_id}
        if wish == "cancel":
            sentences.append(f"Then cancel the {order['item']} order.")
            calls.append(("cancel_order", which))
            order["status"] = "cancelled"
        elif wish == "refund":
            sentences.append(f"Then get the price of the {order['item']} order and refund it.")
            calls += [("get_price", which), ("refund_order", which | {"amount": order["price"]})]
            order |= {"status": "refunded", "amount": order["price"]}
        else:
            place, address = chance.choice(sorted(records["addresses"].items()))
            sentences.append(
                f"Then get the saved addresses and redirect the {order['item']} order to the "
                f"{place} address."
            )
            calls += [("get_addresses", customer), ("redirect_order", which | {"address": address})]
            order |= {"status": "redirected", "address": address}
    return Task(" ".join(sentences), records, calls, wanted)


def _records(chance: random.Random, count: int) -> dict[str, Any]:
    home, work = (f"{chance.randint(1, 99)} {name} Street" for name in chance.sample(STREETS, 2))
    numbers, items = chance.sample(range(100, 1000), count), chance.sample(ITEMS, count)
    orders = {
        f"W{number}": {"item": item, "price": chance.randint(11, 99), "status": "open"}
        for number, item in zip(numbers, items, strict=True)
    }
    email = f"{chance.choice(NAMES)}@example.com"
    return {"email": email, "addresses": {"home": home, "work": work}, "orders": orders}
