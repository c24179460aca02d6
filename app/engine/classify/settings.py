"""The settings of a training. Importing this loads no scikit-learn."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

ClustererName = Literal["hierarchical", "k-means", "cascade-k-means", "em", "canopy"]

# Of two candidates that score the same, the one named first wins, so the plain ones come first.
ClassifierName = Literal[
    "logistic-regression",
    "random-forest",
    "extra-trees",
    "gradient-boosting",
    "decision-tree",
    "naive-bayes",
    "knn",
    "hoeffding-tree",
    "bagged-decision-tree",
    "bagged-naive-bayes",
    "bagged-knn",
    "bagged-hoeffding-tree",
    "boosted-decision-tree",
    "boosted-naive-bayes",
    "boosted-knn",
    "boosted-hoeffding-tree",
]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    search: Literal["default", "full"] = Field(
        "default", description="`default` drops weak candidates early; `full` tries all and adds the paper's tables."
    )
    clusters: int = Field(5, ge=2, le=100, description="How many clusters to look for when there is no target.")
    folds: int = Field(5, ge=2, le=10, description="Folds of the cross-validation that ranks the candidates.")
    seed: int = Field(0, ge=0, lt=2**31)


class Recipe(BaseModel):
    """One candidate. With the settings and the examples, it is all that a refit needs."""

    model_config = ConfigDict(frozen=True)

    classifier: ClassifierName
    clusterer: ClustererName | None = None
    clusters_as: Literal["features", "labels"] | None = None
