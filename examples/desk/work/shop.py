"""The shop's records and the tools on them. A change to an order cannot be undone."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Shop:
    """Keeps its records in a JSON file, which the grader reads afterwards."""

    def __init__(self, records: dict[str, Any], path: str) -> None:
        self._records, self._path = records, Path(path)
        self._save()

    def tools(self) -> list[Callable[..., Any]]:
        reading = [self.list_orders, self.get_price, self.get_addresses]
        return [*reading, self.cancel_order, self.refund_order, self.redirect_order]

    def list_orders(self, email: str) -> dict[str, Any]:
        """List a customer's order IDs, by item. Call this first."""
        if email != self._records["email"]:
            return {"error": "no such email"}
        return {order["item"]: order_id for order_id, order in self._records["orders"].items()}

    def get_price(self, order_id: str) -> dict[str, Any]:
        """Get an order's price."""
        if order := self._records["orders"].get(order_id):
            return {"price": order["price"]}
        return {"error": "no such order"}

    def get_addresses(self, email: str) -> dict[str, Any]:
        """Get a customer's saved addresses."""
        if email != self._records["email"]:
            return {"error": "no such email"}
        return dict(self._records["addresses"])

    def cancel_order(self, order_id: str) -> dict[str, Any]:
        """Cancel an order."""
        return self._change(order_id, "cancelled")

    def refund_order(self, order_id: str, amount: int) -> dict[str, Any]:
        """Refund an amount for an order."""
        return self._change(order_id, "refunded", amount=amount)

    def redirect_order(self, order_id: str, address: str) -> dict[str, Any]:
        """Send an order to another address."""
        return self._change(order_id, "redirected", address=address)

    def _change(self, order_id: str, status: str, **details: Any) -> dict[str, Any]:
        order = self._records["orders"].get(order_id)
        if order is None:
            return {"error": "no such order"}
        if order["status"] != "open":
            return {"error": f"the order is already {order['status']}"}
        order |= {"status": status, **details}
        self._save()
        return {"order_id": order_id, "status": status}

    def _save(self) -> None:
        self._path.write_text(json.dumps(self._records))
