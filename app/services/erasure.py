"""Erase a customer from everything that is stored."""

import re
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, insert, select, update

from app.errors import Conflict, NotFound
from app.services import jobs as job_service
from app.services.classifiers import user_lists
from app.services.consent import editions_of, find_customer, mark_suppressed
from app.services.edition_files import EditionFiles
from app.services.editions import revise
from app.services.housekeeping import sweep_editions, sweep_files
from app.services.records import find_locked, lock_dataset, raise_revision
from app.storage import jobs as queue
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import (
    attributes,
    batches,
    campaigns,
    classifiers,
    customers,
    datasets,
    editions,
    imports,
    interactions,
    jobs,
    members,
)


def erase_customer(backend: Backend, name: str, user: str) -> None:
    """The id goes last, so an erasure that is cut short can be sent again. Meanwhile the customer is suppressed."""
    with backend.db.write() as connection:
        dataset = find_locked(connection, datasets, name)
        customer = find_customer(connection, dataset, user)
        if customer is None or customer.name is None:
            raise NotFound(f"Dataset {name!r} has no such customer.")
        _drop_uploads(backend, connection, dataset)
        mark_suppressed(backend, connection, dataset, [customer.id])
        queue.restart_running(connection, dataset.id)
        _drop_classifier_models(backend, connection, dataset, customer)
    sweep_editions(backend)  # half-written and pruned ones
    sweep_files(backend)
    _forget_in_models(backend, dataset, customer)
    with backend.db.write() as connection:
        lock_dataset(connection, dataset.id)
        _delete_rows(connection, dataset, customer)
        _scrub_documents(connection, dataset, user)
        raise_revision(connection, dataset.id)
        revise(backend, connection, editions_of(dataset))
    backend.db.drop_old_pages()
    job_service.dispatch(backend)


def _drop_uploads(backend: Backend, connection: Connection, dataset: Record) -> None:
    kept = select(jobs).where(jobs.c.dataset_id == dataset.id, jobs.c.uid.in_(backend.files.names("uploads")))
    uploads = connection.execute(kept).all()
    if waiting := [job.uid for job in uploads if job.state in queue.UNFINISHED]:
        raise Conflict(f"Import job {waiting[0]} could bring the customer back. Wait for it, or cancel it, then erase.")
    for job in uploads:
        backend.files.delete(job_service.upload_key(job.uid))


def _drop_classifier_models(backend: Backend, connection: Connection, dataset: Record, customer: Record) -> None:
    """A fitted tree cannot forget one row, so each model that may have seen the customer is refitted without them."""
    trained = select(classifiers).where(classifiers.c.dataset_id == dataset.id, classifiers.c.trained.is_not(None))
    for row in connection.execute(trained).all():
        if row.trained["settings"]["table"] == "items":
            continue
        for scores in user_lists(row.report):
            scores[:] = [each for each in scores if each["user"] != customer.id]
        if row.model_uid:
            backend.cache.drop(row.model_uid)
        connection.execute(
            update(classifiers).where(classifiers.c.id == row.id).values(model_uid=None, report=row.report)
        )
        job_service.enqueue(connection, "refit", dataset.id, row.name, {})


def _forget_in_models(backend: Backend, dataset: Record, customer: Record) -> None:
    theirs = (members.c.edition_id == editions.c.id) & (members.c.customer_id == customer.id)
    query = (
        select(editions.c.uid, editions.c.summary, members.c.position).join(members, theirs).where(editions_of(dataset))
    )
    with backend.db.read() as connection:
        holding = connection.execute(query).all()
    for edition in holding:
        with backend.db.write() as connection:
            lock_dataset(connection, dataset.id)  # or two erasures would each restore the other's customer
            files = EditionFiles(backend.files, edition.uid, edition.summary["method"])
            files.save_model(files.model.forget(edition.position))


def _delete_rows(connection: Connection, dataset: Record, customer: Record) -> None:
    ours = select(batches.c.id).join(imports).where(imports.c.dataset_id == dataset.id)
    about_users = ours.where(imports.c.table_name == "users")
    editions_made = select(editions.c.id).where(editions_of(dataset))
    connection.execute(
        delete(interactions).where(interactions.c.batch_id.in_(ours), interactions.c.customer_id == customer.id)
    )
    connection.execute(
        delete(attributes).where(attributes.c.batch_id.in_(about_users), attributes.c.owner_id == customer.id)
    )
    connection.execute(
        delete(members).where(members.c.edition_id.in_(editions_made), members.c.customer_id == customer.id)
    )
    connection.execute(delete(customers).where(customers.c.id == customer.id))
    if customer.suppressed_at is not None:  # a salted digest keeps them suppressed if an old export brings them back
        connection.execute(insert(customers).values(dataset_id=dataset.id, digest=customer.digest, suppressed_at=0))


def _scrub_documents(connection: Connection, dataset: Record, user: str) -> None:
    """Where else an id can stand: mailing rules, reports, and errors that quote a file."""

    def without(ids: list[str] | None) -> list[str] | None:
        return ids and [each for each in ids if each != user]

    def settings(document: dict[str, Any]) -> dict[str, Any]:
        chosen = document["rules"]["customers"]
        chosen = chosen | {"only": without(chosen["only"]), "exclude": without(chosen["exclude"])}
        return document | {"rules": document["rules"] | {"customers": chosen}}

    def report(document: dict[str, Any]) -> dict[str, Any]:
        if "case_twins" not in document:
            return document
        twins = [ids for ids in document["case_twins"]["users"] if user not in ids]
        return document | {"case_twins": document["case_twins"] | {"users": twins}}

    def error(text: str) -> str:
        return re.sub(rf"(?<!\w){re.escape(user)}(?!\w)", "[erased]", text)

    _rewrite(connection, campaigns, "settings", campaigns.c.dataset_id == dataset.id, settings)
    _rewrite(connection, editions, "settings", editions_of(dataset), settings)
    _rewrite(connection, imports, "report", imports.c.dataset_id == dataset.id, report)
    _rewrite(connection, jobs, "result", (jobs.c.dataset_id == dataset.id) & (jobs.c.kind == "import"), report)
    _rewrite(connection, jobs, "error", jobs.c.dataset_id == dataset.id, error)


def _rewrite(connection: Connection, table: Table, column: str, which: ColumnElement[bool], change: Any) -> None:
    for number, old in connection.execute(
        select(table.c.id, table.c[column]).where(which, table.c[column].is_not(None))
    ).all():
        if (new := change(old)) != old:
            connection.execute(update(table).where(table.c.id == number).values({column: new}))
