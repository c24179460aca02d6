"""Lets requests that arrive together share one trip to the database."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

from sqlalchemy.orm import Session

from app.storage.backend import Backend

type BatchQuery[Question, Answer] = Callable[[Backend, Session, list[Question]], Mapping[Question, Answer]]
type Waiting = dict[BatchQuery[Any, Any], list[tuple[Any, asyncio.Future[Any]]]]
type Answers = dict[BatchQuery[Any, Any], Mapping[Any, Any]]

GATHERING_TURNS = 4  # turns of the event loop to wait, so that more requests can join the batch


class Batcher:
    """Runs waiting queries as one batch. A batch starts after its requests arrived, so no answer is stale."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._thread = backend, ThreadPoolExecutor(1)
        self._waiting: Waiting = defaultdict(list)
        self._task: asyncio.Task[None] | None = None
        self._session: Session | None = None
        self._opened = ExitStack()

    def ask[Question: Hashable, Answer](
        self, query: BatchQuery[Question, Answer], question: Question
    ) -> asyncio.Future[Answer | None]:
        """The answer is None if the query gives none."""
        answer: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()
        self._waiting[query].append((question, answer))
        self._task = self._task or asyncio.create_task(self._serve())
        return answer

    def _trip(self, batch: Waiting) -> Answers:
        """The connection is kept between trips, since the pool would test it each time. One that fails is replaced."""
        if self._session:
            with suppress(Exception):
                return self._answer(self._session, batch)
            self._session = None
            self._opened.close()
        self._session = self._opened.enter_context(self._backend.db.read())
        return self._answer(self._session, batch)

    def _answer(self, session: Session, batch: Waiting) -> Answers:
        session.expunge_all()
        return {query: query(self._backend, session, list(dict(asked))) for query, asked in batch.items()}

    async def _serve(self) -> None:
        while self._waiting:
            for _ in range(GATHERING_TURNS):
                await asyncio.sleep(0)
            batch, self._waiting = self._waiting, defaultdict(list)
            trip = asyncio.get_running_loop().run_in_executor(self._thread, self._trip, batch)
            (answers,) = await asyncio.gather(trip, return_exceptions=True)
            for query, asked in batch.items():
                for question, future in asked:
                    if future.done():
                        continue
                    if isinstance(answers, BaseException):
                        future.set_exception(answers)
                    else:
                        future.set_result(answers[query].get(question))
        self._task = None
