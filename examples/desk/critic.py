"""A critic made of rules. It compares the transcript with the records, and knows no answer.

It sees which items the request names, but not what is to be done with them.
"""

import json

from tracestore.live import State


def critic(state: State) -> str:
    with state.copy() as copy:
        orders = json.loads((copy.workspace / "shop.json").read_text())["orders"]
    request = next(message["content"] for message in state.messages if message["role"] == "user")
    named = [order_id for order_id, order in orders.items() if order["item"] in request]
    waiting = [order_id for order_id in named if orders[order_id]["status"] == "open"]
    if not waiting:
        return "Every order in the request has been handled. Change nothing more."
    waiting.sort(key=lambda order_id: request.index(orders[order_id]["item"]))
    listed = ", ".join(f"the {orders[order_id]['item']} order {order_id}" for order_id in waiting)
    return f"Still to do: {listed}. Call the next tool that the request needs."
