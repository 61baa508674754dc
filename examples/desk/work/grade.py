"""Prints 1 if every order is as the customer asked, and no other has changed."""

import json
import sys
from pathlib import Path

from tasks import generate

orders = json.loads(Path("shop.json").read_text())["orders"]
print(int(orders == generate(sys.argv[1]).wanted))
