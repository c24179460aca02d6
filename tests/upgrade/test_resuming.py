"""Interactions that were stored before schema 0004 are merged in steps, and none is lost if a step is cut short."""

import io
import json

import polars as pl
import pytest
from alembic import command
from sqlalchemy import text

from app import failpoints
from app.errors import Conflict
from app.services.admin.upgrade import upgrade
from app.services.datasets import datasets, tallies
from app.services.datasets.undo import undo_import
from app.settings import Settings
from app.storage.backend import Backend
from app.storage.database import _alembic_config

CUSTOMERS = 8  # the last has no lines
# Each import's lines, for every customer: the quantity and the attributes. The third replaced the first two.
IMPORTS = [
    [(1, {"order": "A-1", "price": "2,50", "shop": "Leeds"})],
    [(1, {"order": "B-77", "price": "£3"})],
    [(1, {"order": "C-1", "price": "4.00", "title": "Mug"}), (5, {"price": "2 for 3"})],
    [(2, {"order": "C-1"})],
]


def store_as_schema_0003(db):
    with db.write() as session:
        command.upgrade(_alembic_config(session.connection()), "0003")

        def insert(table, **values):
            names = ", ".join(f'"{name}"' for name in values)
            session.execute(text(f"INSERT INTO {table} ({names}) VALUES (:{', :'.join(values)})"), values)

        insert("datasets", name="shop", kind="purchases", salt=b"salt", revision=len(IMPORTS))
        insert("items", dataset_id=1, digest=b"x", id="x")
        for key in range(1, CUSTOMERS + 1):
            insert("customers", dataset_id=1, digest=bytes([key]), id=f"c{key}")
        for number, lines in enumerate(IMPORTS, 1):
            columns = json.dumps(list({name: None for _, extra in lines for name in extra}))
            how = {"replaces": number == 3, "undoable_until": 4e9, "row_count": len(lines) * CUSTOMERS, "created_at": 0}
            insert("imports", dataset_id=1, table_name="interactions", shown_at=number, extra_columns=columns, **how)
            insert("batches", import_id=number)
            for key in range(1, CUSTOMERS):
                for line, (value, extra) in enumerate(lines):
                    row = {"item_key": 1, "value": value, "timestamp": 1_700_000_000_000, "extra": json.dumps(extra)}
                    insert("interactions", batch_id=number, customer_key=key, line=line, **row)


def lines_of_each_customer(backend, *columns):
    datasets.export_table(backend, "shop", "interactions", file := io.BytesIO())
    counted = pl.read_parquet(file.getvalue()).group_by(columns).len().sort(columns, nulls_last=True)
    assert (counted["len"] == CUSTOMERS - 1).all()
    assert datasets.get_dataset(backend, "shop").interactions == counted["len"].sum()
    return counted.drop("len").rows()


def test_an_upgrade_that_is_cut_short_again_and_again_loses_nothing(stack, new_stores, tmp_path, monkeypatch):
    backend, steps = Backend(Settings(data_dir=tmp_path, **new_stores(stack))), []
    store_as_schema_0003(backend.db)

    def cut_every_other_step():
        steps.append(1)
        if len(steps) % 2 == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(tallies, "SLICE_LINES", 4)
    monkeypatch.setitem(failpoints.actions, "upgrade-step", cut_every_other_step)
    for _ in range(6):
        with pytest.raises(KeyboardInterrupt):
            upgrade(backend.db)
        with pytest.raises(Conflict, match="flyerkit migrate"):
            backend.db.require_current_schema()
    monkeypatch.setitem(failpoints.actions, "upgrade-step", lambda: None)
    upgrade(backend.db)
    backend.db.require_current_schema()

    columns = "order", "quantity", "price", "price as written"
    assert lines_of_each_customer(backend, *columns, "title") == [
        ("C-1", 2, 4, None, "Mug"),
        (None, 5, None, "2 for 3", None),
    ]
    undo_import(backend, "shop", 4)
    assert lines_of_each_customer(backend, *columns)[0] == ("C-1", 1, 4, None)
    undo_import(backend, "shop", 3)
    assert lines_of_each_customer(backend, *columns, "shop") == [
        ("A-1", 1, 2.5, None, "Leeds"),
        ("B-77", 1, 3, "£3", None),
    ]
    backend.db.engine.dispose()
