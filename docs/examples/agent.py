"""Asks a team server before refunding an order: python3 agent.py ORDER AMOUNT"""

import json
import os
import sys
import urllib.request
from typing import Any


def call(path: str, body: Any = None) -> Any:
    """Raises on any status but 200, so nothing after a refusal runs."""
    request = urllib.request.Request(
        f"{os.environ['YEANAY_URL']}/v1/proposals{path}",
        data=None if body is None else json.dumps(body).encode(),
        headers={"Authorization": f"Bearer {os.environ['YEANAY_TOKEN']}"},
    )
    with urllib.request.urlopen(request, timeout=70) as response:
        return json.load(response)


def refund(order: str, amount: int) -> str:
    return f"refunded {amount} on order {order}"


def main(order: str, amount: int) -> int:
    action = {"type": "payment.refund", "params": {"order": order, "amount": amount}}
    proposal = call("", {"action": action, "key": f"refund-{order}"})
    path = f"/{proposal['id']}"
    while proposal["state"] == "pending":
        proposal = call(f"{path}/wait")
    if proposal["state"] != "approved":
        print(f"not run: it is {proposal['state']}", proposal["decision"], file=sys.stderr)
        return 3

    # The reviewer may have edited it. With preconditions, measure them again here.
    params = proposal["action"]["params"]
    call(f"{path}/redeem", {"action": {**action, "params": params}})
    receipt = refund(params["order"], params["amount"])
    call(f"{path}/report", {"status": "committed", "detail": receipt})
    print(receipt)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2])))
