"""Check an installed command from end to end: `python -m tests.installed PATH/TO/flyerkit`."""

import sys
import tempfile
from pathlib import Path

from tests.harness import Service
from tests.samples import shop

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder), program=sys.argv[1], worker_processes=1) as service,
    ):
        api = service.api
        campaign = api.built(api.dataset("purchases", **shop()))
        assert len(api.flyer(campaign, "C000001")["items"]) == 4
        assert api.table(f"{campaign}/mailing-list.csv").height == shop()["users"].height
        assert api.send("GET", f"{campaign}/flyers.pdf").content.startswith(b"%PDF")
        assert "<form" in api.http.get("/", follow_redirects=True).text
    print(f"{sys.argv[1]} imports, builds, serves and prints.")
