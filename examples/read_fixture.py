"""Checks a function against golden/fixtures/all_to_all.json, with the standard library alone."""

import json
import sys
from typing import Any


def all_to_all(rows: list[list[Any]]) -> list[list[Any]]:
    chunk = len(rows[0]) // len(rows)
    return [[x for row in rows for x in row[r * chunk : (r + 1) * chunk]] for r in range(len(rows))]


with open(sys.argv[1], encoding="utf-8-sig") as file:
    fixture = json.load(file)
assert (fixture["format"], fixture["kind"]) == (1, "all_to_all")
cases = [saved for saved in fixture["cases"] if "expected" in saved]
for saved in cases:
    got = all_to_all([tensor["data"] for tensor in saved["case"]["inputs"]])
    due = [rank["output"]["data"] for rank in saved["expected"] if rank is not None]
    assert got == due, f"{saved['id']}: {saved['catches']}"
print(len(cases), "cases match")
