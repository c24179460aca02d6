"""Share the scoring of a large edition's customers among workers, through the file store."""

from functools import cache

import numpy as np

from app.engine.methods.best_response.utility import UtilityMatrix
from app.engine.plan import Shardable, all_at_once
from app.engine.types import Floats, Progress, silent
from app.services.jobs.context import Run
from app.services.jobs.parts import FOLDER, Part, Solver, spread


def score_together(run: Run, work: Shardable, progress: Progress) -> Floats:
    """The cuts depend on the settings alone, so the answer is the same however many workers there are."""
    size, (customers, _) = run.backend.settings.customers_a_part, work.shape
    if customers <= 2 * size:
        return all_at_once(work, progress)
    folder, files = f"{FOLDER}/{run.job.token}", run.backend.files
    parts = [{"folder": folder, "start": start, "stop": start + size} for start in range(0, customers, size)]
    answer = np.empty(work.shape, np.float32)

    def solve_here(part: Part) -> None:
        answer[_rows(part)] = work.rows(_rows(part), silent)
        progress(part["start"] / customers, "scoring customers")

    try:
        files.write_arrays(f"{folder}/work.npz", work.arrays())
        for part, key in zip(parts, spread(run, solve_here, parts), strict=True):
            if key:
                answer[_rows(part)] = files.read_arrays(key)["rows"]
    finally:
        files.delete(folder)
    return answer


def scoring_solver(run: Run) -> Solver:
    files = run.backend.files
    work = cache(lambda folder: UtilityMatrix.from_arrays(files.read_arrays(f"{folder}/work.npz")))

    def solve(part: Part) -> str:
        key = f"{part['folder']}/{part['start']}.npz"
        files.write_arrays(key, {"rows": work(part["folder"]).rows(_rows(part), silent)})
        return key

    return solve


def _rows(part: Part) -> slice:
    return slice(part["start"], part["stop"])
