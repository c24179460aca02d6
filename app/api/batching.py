"""Lets requests that arrive together share one database query."""

import asyncio
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")

GATHERING_TURNS = 4  # turns of the event loop to wait, so that more requests can join the batch


class Batcher(Generic[Question, Answer]):
    """Answers many questions with one call. That call starts after they were asked, so no answer is stale."""

    def __init__(self, answer_all: Callable[[list[Question]], Mapping[Question, Answer]]) -> None:
        self._answer_all = answer_all
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[tuple[Question, asyncio.Future[Answer | None]]] = []
        self._task: asyncio.Task[None] | None = None

    def ask(self, question: Question) -> asyncio.Future[Answer | None]:
        """The answer is None if `answer_all` gives none."""
        answer: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()
        self._waiting.append((question, answer))
        self._task = self._task or asyncio.create_task(self._serve())
        return answer

    async def _serve(self) -> None:
        while self._waiting:
            for _ in range(GATHERING_TURNS):
                await asyncio.sleep(0)
            batch, self._waiting = self._waiting, []
            questions = list({question for question, _ in batch})
            try:
                answers = await asyncio.get_running_loop().run_in_executor(self._thread, self._answer_all, questions)
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            else:
                for question, future in batch:
                    if not future.done():
                        future.set_result(answers.get(question))
        self._task = None
