"""Type checks do not reach templates, so every page is opened on a shop that has done a little of everything."""

import html
import re

import polars as pl

from app.web.guards import routers_in
from tests.console.browsing import is_sound
from tests.samples import items_of, ratings, shop

PAGES = [
    route
    for router in routers_in("app.console.pages")
    for route in router.routes
    if "GET" in route.methods and not route.public and not re.search(r"/(progress|picture|{page})$", route.path)
]
SEEN = [
    "Replaced the table",
    "rows skipped",
    "Ids that differ only in letter case",
    "POST · POSTAGE",
    "A control group, drawn at random",
    "Swapped out as sold out",
    "Back in stock",
    "Exported",
    "Make this one live",
    "These stay in the shop: store",
    "1 item sold out",
    "The next build is due",
    "Set through the API",
    "Upload again with",
    "Not trained yet",
]


def test_every_link_leads_to_a_sound_page(console, api, page):
    lines = shop()["interactions"].join(shop()["items"].select("item", "title"), on="item")
    postage = lines.unique(["user", "timestamp"]).with_columns(item=pl.lit("POST"), title=pl.lit("POSTAGE"))
    odd = lines.head(3).with_columns(user=pl.Series([None, None, "c000001"]))
    dataset = api.dataset("purchases", pl.concat([lines, postage, odd]), items=shop()["items"])
    api.result(api.upload(dataset, shop()["users"].select("user", "store"), table="users", mode="replace"))
    api.failure(api.upload(dataset, "user,item,date\nC000001,10001,03/04/2026\n"))
    api.call("PUT", f"/classifiers/{dataset}", {"dataset": dataset, "table": "users", "target": "store"})
    campaign = api.built(
        dataset,
        holdout={"no_flyer": 0.1, "single_flyer": 0.1},
        schedule={"cron": "0 6 1 1 *"},
        rules={"customers": {"exclude": ["C000002"]}},
    )
    api.table(f"{campaign}/mailing-list.csv")
    api.build(campaign)
    gone = items_of(api.get(f"{campaign}/flyers")["items"][0])[0]
    api.call("POST", f"{campaign}/editions/2/swaps", {"item": gone})
    api.build(campaign)
    api.call("PUT", f"{campaign}/editions/3/lock")

    rated = f"/datasets/{api.dataset(interactions=ratings())}/evaluation"
    lists = ["/", "/datasets", "/classifiers", "/jobs", "/keys", f"/new-classifier?dataset={dataset}", rated]
    lists += [f"/classifiers/{dataset}", campaign, f"/datasets/{dataset}"]
    waiting, pages = [*lists, *(f"/jobs/{job['id']}" for job in api.get("/jobs", subject=dataset)["items"])], {}
    while waiting:
        path = waiting.pop()
        if path not in pages:
            answer = console.get(path, follow_redirects=True)
            assert answer.status_code == 200, path
            pages[path] = answer.text
            links = map(html.unescape, re.findall(r'href="/console(/[^"#]*)', answer.text))
            waiting += [link for link in links if dataset in link or campaign in link]
    text = " ".join(" ".join(pages.values()).split())
    assert [words for words in SEEN if words not in text] == []
    assert not re.findall(r"\b(?:rules|holdout)\.\w+|POST to|case_twins", re.sub("<[^>]*>", " ", text))

    page.set_viewport_size({"width": 1280, "height": 800})
    for route in PAGES:
        opened = (path for path in pages if route.path_regex.match(f"/console{path.partition('?')[0]}"))
        page.goto(f"/console{next(opened, '/nowhere')}")
        assert page.title() != "Not found · flyerkit", route.path
        is_sound(page)
    page.goto("/console/nowhere")
    is_sound(page)
