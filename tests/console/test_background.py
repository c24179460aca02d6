import threading

from app.console import background
from tests.harness import eventually


def test_slow_work_is_done_once_and_its_result_given_once(monkeypatch):
    monkeypatch.setattr(background, "PATIENCE_SECONDS", 0.01)
    may_end, runs = threading.Event(), []

    def work(name):
        may_end.wait()
        runs.append(name)
        return len(runs)

    assert [background.if_ready(work, "a") for _ in range(3)] == [None] * 3
    may_end.set()
    assert [eventually(lambda: background.if_ready(work, "a")) for _ in range(2)] == [1, 2]
