"""Fill a running service with the generated shop."""

import io
import time

from app.formats.read.options import ReadOptions
from app.services import campaigns, datasets, imports, jobs
from app.services.campaign_settings import CampaignSettings
from app.services.generated_shop import generate_shop
from app.storage.backend import Backend

DATASET, CAMPAIGN = "generated-shop", "weekly"
SETTINGS = {
    "dataset": DATASET,
    "groups": 8,
    "rules": {
        "items": {"where": [{"attribute": "in_stock", "one_of": ["yes"]}]},
        "limits": [{"attribute": "category", "most": 4}],
        "min_run": 100,
    },
}


def load_demo(backend: Backend, address: str) -> None:
    print("Loading a generated shop and building its flyers. A first start also compiles the engine.", flush=True)
    shop = generate_shop()
    datasets.put_dataset(backend, DATASET, datasets.DatasetSettings(kind="purchases"))
    for table, rows in shop.items():
        file = io.BytesIO(rows.write_csv().encode())
        imports.queue_import(backend, DATASET, file, ReadOptions(table=table), "replace")
    campaigns.put_campaign(backend, CAMPAIGN, CampaignSettings.model_validate(SETTINGS))
    job = jobs.submit(backend, campaigns.queue_edition(backend, CAMPAIGN))
    while job.finished_at is None:
        time.sleep(0.2)
        job = jobs.get_job(backend, job.id)
    key = backend.settings.admin_key.get_secret_value() if backend.settings.admin_key else ""
    flyer = f"{address}/v1/campaigns/{CAMPAIGN}/users/{shop['users']['user'][0]}/flyer"
    print(
        f"\nThe demo's edition failed: {job.error}" if job.error else "\nThe flyers are ready.",
        f"  Address   {address}",
        f"  Key       {key}",
        f"  API docs  {address}/docs",
        f"\n  curl -H 'Authorization: Bearer {key}' {flyer}\n\nCtrl-C stops it.",
        sep="\n",
        flush=True,
    )
