"""Share the scoring of a large edition's customers among workers, through the file store."""

from functools import cache

import numpy as np

from app.engine.methods.best_response.utility import UtilityMatrix
from app.engine.plan import Shardable, all_at_once
from app.engine.types import Floats, Progress, silent
from app.services.jobs.context import JobContext
from app.services.jobs.parts import FOLDER, Part, Solver, spread


def compute_in_shards(context: JobContext, work: Shardable, progress: Progress) -> Floats:
    """The shards depend only on the settings, so the answer is the same for any number of workers."""
    size, (customers, _) = context.backend.settings.customers_a_part, work.shape
    if customers <= 2 * size:
        return all_at_once(work, progress)
    folder, files = f"{FOLDER.name}/{context.token}", context.backend.files
    parts = [{"folder": folder, "start": start, "stop": start + size} for start in range(0, customers, size)]
    answer = np.empty(work.shape, np.float32)

    def solve_here(part: Part) -> None:
        answer[_rows(part)] = work.rows(_rows(part), silent)
        progress(part["start"] / customers, "scoring customers")

    try:
        files.write_arrays(f"{folder}/work.npz", work.arrays())
        for part, path in zip(parts, spread(context, solve_here, parts), strict=True):
            if path:
                answer[_rows(part)] = files.read_arrays(path)["rows"]
    finally:
        files.delete(folder)
    return answer


def shard_solver(context: JobContext) -> Solver:
    files = context.backend.files
    work = cache(lambda folder: UtilityMatrix.from_arrays(files.read_arrays(f"{folder}/work.npz")))

    def solve(part: Part) -> str:
        path = f"{part['folder']}/{part['start']}.npz"
        files.write_arrays(path, {"rows": work(part["folder"]).rows(_rows(part), silent)})
        return path

    return solve


def _rows(part: Part) -> slice:
    return slice(part["start"], part["stop"])
