"""What a service answers about the recorded data, as JSON values."""

import hashlib
import io
import json

import polars as pl
from pypdf import PdfReader

from tests.printed import merge_records, page_texts

EDITIONS = [("weekly", 1), ("weekly", 2), ("best-response", 1), ("best-rating", 1), ("predict-and-cluster", 1)]


def answers(api):
    found = {f"{name} {number}": edition(api, f"/campaigns/{name}", number) for name, number in EDITIONS}
    found |= {name: dataset(api, f"/datasets/{name}") for name in ("shop", "panel")}
    found["classifier"] = _classifier(api, "/classifiers/stars")
    found["lookups"] = _lookups(api, "/campaigns/weekly")
    found["newsletter"] = {
        "rows": api.table("/datasets/newsletter/interactions.parquet").rows(),
        "mailed": api.table("/campaigns/newsletter/mailing-list.csv").select("user", "street", "version").rows(),
    }
    return json.loads(json.dumps(found, default=str))


def _content(api, path, **params):
    response = api.send("GET", path, params=params)
    assert response.is_success, response.text
    return response.content


def dataset(api, path):
    found = {name: api.table(f"{path}/{name}.parquet") for name in ("interactions", "items", "users")}
    return {name: table.sort(pl.all()).to_dicts() for name, table in found.items()} | {
        "counts": {name: api.get(path)[name] for name in found},
        "imports": [(each["id"], each["table"], each["rows"]) for each in api.get(f"{path}/imports")["items"]],
        "suppressed": api.get(f"{path}/suppressions")["items"],
        "pictures": {
            name: hashlib.sha256(_content(api, f"{path}/pictures/{name}")).hexdigest()
            for name in api.get(f"{path}/pictures")["items"]
        },
    }


def edition(api, path, number):
    report = api.get(f"{path}/editions/{number}")
    mailed = api.table(f"{path}/mailing-list.csv", edition=number).drop_nulls("version")
    pdf = _content(api, f"{path}/flyers.pdf", edition=number)
    pairs = [{"user": user, "item": item} for user in ("C000001", "u1") for item in ("10001", "10007", "i1", "i2")]
    predicted = api.call("POST", f"{path}/predictions", {"pairs": pairs}, params={"edition": number})["predictions"]
    return {
        "state": {name: report[name] for name in ("live", "locked", "sold_out", "expected_hits", "profiles")},
        "flyers": api.get(f"{path}/flyers", edition=number)["items"],
        "model": api.get(f"{path}/groups/1/model", edition=number, limit=10)["items"],
        "mailed": mailed.select("^(user|group|version|name|street)$").to_dicts(),
        "quantities": api.table(f"{path}/print-quantities.csv", edition=number).rows(),
        "merge": merge_records(_content(api, f"{path}/data-merge.txt", edition=number)),
        "pages": page_texts(pdf),
        "pictures": [len(page.images) for page in PdfReader(io.BytesIO(pdf)).pages],
        "predictions": predicted,
    }


def _lookups(api, path):
    asked = {f"C{n:06}": api.send("GET", f"{path}/users/C{n:06}/flyer") for n in range(1, 21)}
    asked["basket"] = api.send("POST", f"{path}/flyer", {"basket": [{"item": "10031"}]})
    return {user: answer.json() if answer.is_success else answer.status_code for user, answer in asked.items()}


def _classifier(api, path):
    rows = [{"user": "u3", "item": item} for item in ("i6", "i7")]
    return {
        "report": api.get(f"{path}/report")["report"]["test"],
        "classes": [each["class"] for each in api.call("POST", f"{path}/predictions", {"rows": rows})["predictions"]],
    }
