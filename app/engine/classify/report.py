"""The report of a training. Importing this loads no scikit-learn."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, WithJsonSchema

from app.engine.classify.settings import ClassifierName, ClustererName, Recipe, Settings

Measure = Literal["true class", "cluster labels"]
User = Annotated[int | str, WithJsonSchema({"type": "string"})]  # an index, until the service replaces it with the id


class Entry(BaseModel):
    """A candidate's cross-validated scores."""

    recipe: Recipe
    accuracy: float
    f_score: float
    baseline_accuracy: float = Field(description="Of always answering the commonest class or cluster.")
    folds: int = Field(description="Fewer than the settings ask for when the candidate was dropped early.")
    rows: int = Field(description="How many predictions the scores stand on.")
    servable: bool = Field(description="False when the fitted model cannot be stored safely.")


class UserAccuracy(BaseModel):
    user: User
    rows: int
    accuracy: float


class PairScores(BaseModel):
    """One cell of the paper's Tables 4 and 5. Its figure is the cluster label's, unless there is no clusterer."""

    classifier: ClassifierName
    clusterer: ClustererName | None
    cluster_label_accuracy: float | None
    cluster_label_f_score: float | None
    true_class_accuracy: float | None
    true_class_f_score: float | None


class ClustererScores(BaseModel):
    clusterer: ClustererName
    commonest_cluster_share: float = Field(description="The cluster label accuracy that needs no classifier.")
    clusters_to_classes_accuracy: float | None = Field(description="Of answering each cluster's commonest class.")


class UserScores(BaseModel):
    """One row of the paper's Table 6: k-NN's accuracy on one user's rows."""

    user: User
    rows: int
    true_class_accuracy: float | None = Field(description="With no clustering.")
    cluster_label_accuracy: dict[ClustererName, float]


class PaperTables(BaseModel):
    pairs: list[PairScores]
    clusterers: list[ClustererScores]
    users: list[UserScores]


class Scores(BaseModel):
    """The winner on the rows that took no part in choosing or fitting it."""

    rows: int
    accuracy: float
    f_score: float = Field(description="The mean of the classes' F-scores, weighted by their rows.")
    baseline_accuracy: float = Field(description="Of always answering the training rows' commonest class.")
    classes: list[str]
    confusion: list[list[int]] = Field(description="A row for each true class, a column for each predicted one.")
    users: list[UserAccuracy] = Field(description="At most 1,000: those with the most test rows.")


class Report(BaseModel):
    settings: Settings
    recipe: Recipe = Field(description="The winner: the best candidate that can be served.")
    measured_on: Measure = Field(description="What the test's and the leaderboard's scores are about.")
    rows: int
    test: Scores
    leaderboard: list[Entry]
    paper_tables: PaperTables | None = None
    shuffled_accuracy: float | None = Field(None, description="The winner's test accuracy on shuffled targets.")
    notes: list[str]
