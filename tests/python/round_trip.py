"""Submits reports, polls the feed and ties out the totals, through a client generated from the OpenAPI document."""

import os
from datetime import date

from dateline_client import AuthenticatedClient
from dateline_client.api.batches import post_inventory_batch
from dateline_client.api.inventory import list_changes, list_totals
from dateline_client.models import BatchAnswer, PageChange, PageTotal, Problem, Report

CLIENT = AuthenticatedClient(os.environ["DATELINE_URL"], os.environ["DATELINE_TOKEN"], raise_on_unexpected_status=True)


def receipt(asn: str, node: str, stamp: str, quantity: str) -> Report:
    return Report(sku_id="S1", asn_id=asn, event_type="receipt", source_node=node, event_ts=stamp, quantity=quantity)


def submit(*reports: Report) -> BatchAnswer:
    answer = post_inventory_batch.sync(client=CLIENT, body=list(reports))
    assert isinstance(answer, BatchAnswer), answer
    return answer


def main() -> None:
    first = submit(
        receipt("A1", "erp", "2024-06-30T22:30:00Z", "40"),
        receipt("A2", "hamburg", "2024-07-01 09:00:00", "2.5"),
        receipt("A3", "stranger", "2024-07-01T09:00:00Z", "7"),
    )
    assert (first.counts.resolved, first.counts.dead_lettered) == (2, 1), first
    booked = list_changes.sync(client=CLIENT)
    assert isinstance(booked, PageChange) and isinstance(booked.next_cursor, str), booked
    assert [(change.kind.value, change.movement.asn_id) for change in booked.items] == [
        ("BOOKED", "A1"),
        ("BOOKED", "A2"),
    ]

    submit(receipt("A1", "hamburg", "2024-07-01 00:30:10", "40"))
    amended = list_changes.sync(client=CLIENT, cursor=booked.next_cursor, wait=5)
    assert isinstance(amended, PageChange), amended
    assert [(change.kind.value, change.movement.winner_node) for change in amended.items] == [("AMENDED", "hamburg")]

    totals = list_totals.sync(client=CLIENT, fiscal_day=date(2024, 7, 1))
    assert isinstance(totals, PageTotal), totals
    assert [(total.movements, total.quantity) for total in totals.items if total.movements] == [(2, "42.5")], totals

    refusal = list_changes.sync(client=CLIENT, cursor="no such cursor")
    assert isinstance(refusal, Problem) and "cursor" in refusal.detail, refusal
    print("the round trip holds")


if __name__ == "__main__":
    main()
