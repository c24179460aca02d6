"""Every feature through HTTP, the console and the command line, on a tiny, a usual and a tenfold generated shop."""

import subprocess
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
import polars as pl

from app.cli.demo.generated_shop import LAST_DAY, generate_shop
from app.console.campaign_form import to_form
from app.services.campaigns.settings import CampaignSettings
from benchmarks import generated
from benchmarks.measuring import followed, service, stopwatch
from benchmarks.public import RATINGS, SIZE
from tests.harness import ADMIN_KEY, COMMAND, Service, environment

SHOPS = {"tiny": (200, 4), "usual": (10_000, 50), "tenfold": (100_000, 500)}  # customers, flyers
ROUNDS = 5


def _seconds(*arguments):
    with stopwatch() as time:
        subprocess.run([COMMAND, *map(str, arguments)], check=True, capture_output=True, env=environment())
    return time.seconds


def _until_it_answers():
    with tempfile.TemporaryDirectory() as folder:
        starting = Service(Path(folder))
        with stopwatch() as time:
            starting.start()
        starting.stop()
    return time.seconds


def commands(data):
    with tempfile.TemporaryDirectory() as out:
        ratings = data / RATINGS["ml-100k"]
        timed = {
            "--help": lambda: _seconds("--help"),
            "serve, until it answers": _until_it_answers,
            "run, ML-100K, 20 groups": lambda: _seconds("run", ratings, "--groups", 20, "--out", out),
            "evaluate, ML-100K": lambda: _seconds("evaluate", ratings),
        }
        for name, once in timed.items():
            yield {"command": name, "seconds": median(once() for _ in range(ROUNDS))}


def _through_http(api, shop, groups):
    """Yields each step's name when it is done. Each is done once, so no answer comes from a cache."""
    dataset, campaign, lines = "/datasets/shop", "/campaigns/weekly", shop["interactions"]
    first, second = f"{campaign}/editions/1", f"{campaign}/editions/2"
    in_last_weeks = pl.col("timestamp") > pl.lit(LAST_DAY).dt.offset_by("-2w")
    earlier, later = (lines.filter(each).write_csv() for each in (~in_last_weeks, in_last_weeks))
    pairs = lines.select("user", "item").sample(100_000, with_replacement=True, seed=0).to_dicts()
    basket = [{"item": item} for item in lines["item"][:10]]
    api.call("PUT", dataset, {"kind": "purchases"})
    for table in ("items", "users"):
        followed(api, api.upload("shop", shop[table], table=table))
    api.campaign("shop", "weekly", groups=groups, flyer_size=SIZE, holdout={"no_flyer": 0.1})
    yield None
    api.call("POST", f"{dataset}/previews", files={"file": earlier})
    yield "preview"
    followed(api, api.upload("shop", earlier))
    yield "import"
    followed(api, api.call("POST", f"{campaign}/editions"))
    yield "edition"
    followed(api, api.call("POST", f"{campaign}/backtests"))
    yield "back-test"
    followed(api, api.upload("shop", later))
    followed(api, api.call("POST", f"{campaign}/editions"))
    yield None
    requests = {
        "post a basket": ("POST", f"{dataset}/interactions", [line | {"user": "new"} for line in basket]),
        "dataset counts": ("GET", dataset),
        "a new customer's flyer": ("GET", f"{campaign}/users/new/flyer"),
        "a basket's flyer": ("POST", f"{campaign}/flyer", {"basket": basket}),
        "100,000 predictions": ("POST", f"{campaign}/predictions", {"pairs": pairs}),
        "a page of flyers": ("GET", f"{campaign}/flyers"),
        "a page of members": ("GET", f"{campaign}/groups/1/members"),
        "comparison": ("GET", f"{second}/comparison"),
        "control-group report": ("GET", f"{first}/effect"),
        **{
            name: ("GET", f"{campaign}/{name}")
            for name in ("flyers.csv", "mailing-list.csv", "flyers.pdf", "print.zip")
        },
        "Parquet export": ("GET", f"{dataset}/interactions.parquet"),
        "swap": ("POST", f"{second}/swaps", {"item": api.flyer(campaign, "nobody")["items"][0]["item"]}),
        "suppress": ("POST", f"{dataset}/suppressions", {"users": ["C000001"]}),
        "erase": ("DELETE", f"{dataset}/users/C000002"),
    }
    yield None
    for name, request in requests.items():
        api.send(*request).raise_for_status()
        yield name


@contextmanager
def _signed_in(api):
    options = {"headers": {"Origin": api.url}, "timeout": 600, "trust_env": False, "follow_redirects": True}
    with httpx.Client(base_url=f"{api.url}/console", **options) as client:
        client.post("/sign-in", data={"key": ADMIN_KEY})
        yield client


def _console_pages(dataset):
    weekly = "/campaigns/weekly"
    edition = f"{weekly}/editions/2"
    return {
        "campaigns": "/",
        "dataset": f"/datasets/{dataset}",
        "removal requests": f"/datasets/{dataset}/privacy",
        "import": f"/import?dataset={dataset}",
        "new classifier": f"/new-classifier?dataset={dataset}",
        "jobs": "/jobs",
        "how many": f"{weekly}/gain",
        "settings": f"{weekly}/settings",
        "editions": f"{weekly}/editions",
        "flyers": edition,
        "one flyer": f"{edition}/groups/1",
        "changes": f"{edition}/changes",
        "print": f"{edition}/print",
        "results": f"{weekly}/editions/1/results",
    }


def _open(client, path):
    """The seconds of each request that a browser makes until the page has all its figures."""
    times = []
    while True:
        with stopwatch() as time:
            page = client.get(path).raise_for_status()
        times.append(time.seconds)
        if "data-follow" not in page.text:
            return times


def _through_console(api):
    with _signed_in(api) as client:
        yield None
        for name, path in _console_pages("shop").items():
            _open(client, path)
            yield f"console: {name}"


def console(data, customers=1_000_000):
    """Each page is opened once, just after an import, so that nothing is cached."""
    lines = generated.lines_of("purchases", customers, 50_000, 10 * customers, 50)
    later = pl.col("timestamp") > pl.max("timestamp") - 14 * 86_400
    number = pl.int_range(customers, eager=True)
    users = pl.DataFrame({"user": number, "street": number.cast(pl.String) + " High Street", "store": number % 40})
    with service() as running, _signed_in(api := running.api) as client:
        dataset = api.dataset("purchases")
        rules = {"customers": {"where": [{"attribute": "orders", "at_least": 1}]}}
        campaign = api.campaign(dataset, "weekly", groups=50, flyer_size=SIZE, rules=rules, holdout={"no_flyer": 0.1})
        for part in (lines.filter(~later), lines.filter(later)):
            followed(api, api.upload(dataset, part))
            followed(api, api.call("POST", f"{campaign}/editions"))
        followed(api, api.upload(dataset, users, table="users"))
        for name, path in _console_pages(dataset).items():
            times = _open(client, path)
            yield {"page": name, "customers": customers, "slowest_request": max(times), "until_complete": sum(times)}
        form = to_form(CampaignSettings(dataset=dataset, groups=50, flyer_size=SIZE, rules=rules))
        forms = {
            "count the rules": (f"{campaign}/settings", dict(form.values) | {"action": "preview"}),
            "suggest items": (f"/datasets/{dataset}/suggestions", {"of": "titles", "text": "12"}),
            "find a customer": (f"{campaign}/editions/2/customer", {"user": "7"}),
            "stop mailing": (f"/datasets/{dataset}/privacy/suppress", {"users": "8"}),
            "erase": (f"/datasets/{dataset}/privacy/erase", {"user": "9"}),
        }
        for name, (path, fields) in forms.items():
            with stopwatch() as time:
                answer = client.post(path, data=fields)
            yield {"form": name, "customers": customers, "status": answer.status_code, "seconds": time.seconds}


def _through_command(shop, groups):
    with tempfile.TemporaryDirectory() as folder:
        for table in ("interactions", "items"):
            shop[table].write_csv(f"{folder}/{table}.csv")
        run = "run", f"{folder}/interactions.csv", "--items", f"{folder}/items.csv", "--groups", groups, "--out", folder
        yield None
        for options in ([], ["--print"]):
            _seconds(*run, *options)
            yield " ".join(["flyerkit run", *options])


def features(data):
    seconds = defaultdict(dict)
    for size, (customers, groups) in SHOPS.items():
        shop = generate_shop(customers, seed=1)
        with service() as running:
            api = running.api
            for steps in (_through_http(api, shop, groups), _through_console(api), _through_command(shop, groups)):
                while True:
                    with stopwatch() as time:
                        name = next(steps, StopIteration)
                    if name is StopIteration:
                        break
                    seconds[name][size] = time.seconds
    yield from ({"feature": name} | sizes for name, sizes in seconds.items() if name)
