"""HCC-Learn: choose a pair of clusterer and classifier, score it once on untouched rows, and refit it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import BaseModel

from app.engine.classify import splits
from app.engine.classify.classifiers import CLASSIFIERS
from app.engine.classify.clusterers import CLUSTERERS
from app.engine.classify.examples import Examples
from app.engine.classify.fitting import Outcome, TrainingSet, quiet_and_serial
from app.engine.classify.model import Model
from app.engine.classify.report import Entry, Report, Scores
from app.engine.classify.scoring import LOPSIDED, Trials, held_out_scores, leaderboard, make_trial, paper_tables
from app.engine.classify.settings import Recipe, Settings
from app.engine.types import Progress, silent, within

SCREENING_ROWS = 2_500
SCREENING_FOLDS = 2
FINAL_ROWS = 10_000
PLAIN_FINALISTS = 3
REFERENCE = Recipe(classifier="logistic-regression")  # cheap and often best, so it is always a finalist
PART_SIZE = 2 * len(CLASSIFIERS)  # in a full search, one clusterer in both its uses

Json = dict[str, Any]
Spread = Callable[[list[Json]], list[Json]]  # calls `run_part` on each part, returning the results in order


class Part(BaseModel):
    sample: int
    fold: int
    recipes: list[Recipe]


@dataclass(frozen=True)
class Trained:
    report: Report
    model: Model


def train(examples: Examples, settings: Settings, spread: Spread | None = None, progress: Progress = silent) -> Trained:
    spread = spread or (lambda parts: [run_part(examples, settings, part) for part in parts])
    selection = _ModelSelection(examples, settings, spread)
    full = settings.search == "full"
    (selection.screen_all if full else selection.screen)(within(progress, 0, 0.5))
    tables = paper_tables(examples, selection.trials, settings.seed) if full else None
    progress(0.5, "Comparing the best candidates")
    selection.finish()
    winner = selection.best(1)[0]
    progress(0.7, "Scoring the winner on untouched rows")
    test = score(examples, settings, winner)
    shuffled = score(_shuffle_target(examples, settings), settings, winner) if full and examples.target else None
    progress(0.85, "Refitting the winner")
    report = Report(
        settings=settings,
        recipe=winner,
        measured_on="true class" if examples.target else "cluster labels",
        rows=len(examples),
        test=test,
        leaderboard=selection.ranking(),
        paper_tables=tables,
        shuffled_accuracy=shuffled.accuracy if shuffled else None,
        notes=_notes(examples, winner, test, selection.ranking()),
    )
    return Trained(report, refit(examples, settings, winner))


def run_part(examples: Examples, settings: Settings, part: Json) -> Json:
    """Evaluate some candidates on one fold. The result depends only on the arguments."""
    job = Part(**part)
    fitted, validated = splits.fold(examples, splits.pool(examples, settings), job.sample, settings.folds, job.fold)
    with quiet_and_serial():
        outcomes = TrainingSet(examples, fitted, settings, job.sample - len(validated)).evaluate(job.recipes, validated)
    return {"rows": validated.tolist(), "outcomes": [outcome.model_dump() for outcome in outcomes]}


def refit(examples: Examples, settings: Settings, recipe: Recipe) -> Model:
    """Return the model that `train` gives when this recipe wins, without the search."""
    with quiet_and_serial():
        return TrainingSet(examples, splits.shuffled_rows(examples, settings), settings).fit(recipe)


class _ModelSelection:
    """Screens candidates by cross-validation on a small sample, then compares the best on a larger one."""

    def __init__(self, examples: Examples, settings: Settings, spread: Spread) -> None:
        self.examples, self.folds, self.spread = examples, settings.folds, spread
        self.pooled = len(splits.pool(examples, settings))
        self.sample = min(self.pooled, SCREENING_ROWS)
        self.grid = _grid(examples.target is not None)
        self.trials: Trials = {}

    def screen_all(self, progress: Progress) -> None:
        for fold in range(self.folds):
            progress(fold / self.folds, f"Trying every candidate on fold {fold + 1} of {self.folds}")
            self._run(self.grid, fold + 1)

    def screen(self, progress: Progress) -> None:
        """Try every classifier, then every clusterer as features of the best one and as labels of a tree."""
        progress(0, "Trying the classifiers")
        first = None if self.examples.target else "k-means"
        self._run([recipe for recipe in self.grid if recipe.clusterer == first], SCREENING_FOLDS)
        progress(0.6, "Trying the clusterers")
        best = self.best(1)[0]
        uses = {(best.classifier, best.clusters_as or "features"), ("decision-tree", "labels")}
        self._run([recipe for recipe in self.grid if (recipe.classifier, recipe.clusters_as) in uses], SCREENING_FOLDS)

    def finish(self) -> None:
        """Run the best on every fold. Plain ones get reserved slots, or one classifier's variants would take all."""
        ranked = self.best(len(self.trials))
        finalists = [recipe for recipe in ranked if not recipe.clusterer][:PLAIN_FINALISTS]
        finalists += [recipe for recipe in ranked if recipe.clusterer][: PLAIN_FINALISTS + 1 - len(finalists)]
        if self.examples.target and REFERENCE not in finalists:
            finalists.append(REFERENCE)
        if self.sample < self.pooled:
            self.sample = min(self.pooled, FINAL_ROWS)
            self.trials |= {recipe: [] for recipe in finalists}
        self._run(finalists, self.folds)

    def ranking(self) -> list[Entry]:
        tried = {recipe: self.trials[recipe] for recipe in self.grid if recipe in self.trials}
        return leaderboard(tried, self.examples.target is not None)

    def best(self, count: int) -> list[Recipe]:
        return [entry.recipe for entry in self.ranking() if entry.servable][:count]

    def _run(self, recipes: list[Recipe], folds: int) -> None:
        """Bring each candidate up to this many folds."""
        parts = []
        for fold in range(folds):
            due = [recipe for recipe in recipes if len(self.trials.get(recipe, ())) <= fold]
            due.sort(key=lambda recipe: recipe.clusterer is None)  # the short part goes last
            for start in range(0, len(due), PART_SIZE):
                parts.append(Part(sample=self.sample, fold=fold, recipes=due[start : start + PART_SIZE]).model_dump())
        for result in self.spread(parts) if parts else []:
            rows = np.array(result["rows"])
            for outcome in map(Outcome.model_validate, result["outcomes"]):
                self.trials.setdefault(outcome.recipe, []).append(make_trial(self.examples, rows, outcome))


def _grid(has_target: bool) -> list[Recipe]:
    plain = [Recipe(classifier=classifier) for classifier in CLASSIFIERS] if has_target else []
    return plain + [
        Recipe(classifier=classifier, clusterer=clusterer, clusters_as=use)
        for clusterer in CLUSTERERS
        for use in (("features", "labels") if has_target else ("labels",))
        for classifier in CLASSIFIERS
    ]


def score(examples: Examples, settings: Settings, recipe: Recipe) -> Scores:
    """Fit the recipe on 70% of the rows, and score it on the rest."""
    fitted, tested = splits.hold_out(examples, settings)
    with quiet_and_serial():
        training_set = TrainingSet(examples, fitted, settings)
        trial = make_trial(examples, tested, training_set.evaluate([recipe], tested)[0])
    # Cluster 0 is the largest.
    commonest = int(np.bincount(examples.target.labels[fitted]).argmax()) if examples.target else 0
    return held_out_scores(examples, trial, training_set.classes(recipe), commonest)


def _shuffle_target(examples: Examples, settings: Settings) -> Examples:
    """Ratings move with their targets, so that a leak through the collaborative features would still show."""
    shuffled = examples.take(np.random.default_rng([settings.seed, 1]).permutation(len(examples)))
    return replace(examples, target=shuffled.target, ratings=shuffled.ratings)


def _notes(examples: Examples, winner: Recipe, test: Scores, entries: list[Entry]) -> list[str]:
    notes = []
    most_rows = CLASSIFIERS[winner.classifier].most_rows
    if examples.target is None:
        notes.append("The scores say how well the clusters can be told apart, not that they predict anything else.")
        if winner.clusterer == "cascade-k-means":
            notes.append("Cascade k-means won, and it chooses its own number of clusters.")
        if test.baseline_accuracy > LOPSIDED:
            notes.append("Nearly all rows fall in one cluster.")
    elif examples.target.ranged:
        notes.append(f"The target has many different numbers, so its classes are {len(test.classes)} ranges.")
    if test.accuracy <= test.baseline_accuracy:
        notes.append("On the test rows the winner did no better than always giving the commonest answer.")
    if not entries[0].servable:
        notes.append(f"{entries[0].recipe.classifier} ranked first, but it cannot be stored safely, so is not served.")
    if len(examples) > most_rows:
        rest = "" if examples.users is None else " Collaborative features are computed from all the rows."
        notes.append(f"{winner.classifier} learns from {most_rows:,} rows drawn at random.{rest}")
    return notes
