"""The two methods of Boratto and Carta (2014). They differ only in the matrix that k-means is given."""

from app.engine.grouping.modelling import Predictions
from app.engine.history import History
from app.engine.matrices import Matrix, interaction_matrix
from app.engine.methods.paper.neighbours import fill_table
from app.engine.methods.paper.table import RatingTable
from app.engine.methods.rating_planner import RatingPlanner
from app.engine.types import Progress


def predict_and_cluster(history: History, seed: int, progress: Progress) -> RatingPlanner:
    """Cluster the full matrix, of known and predicted ratings."""
    table = fill_table(history, progress)
    return _planner(history, table, table.steps[:-1, :-1])


def cluster_and_predict(history: History, seed: int, progress: Progress) -> RatingPlanner:
    """Cluster the known ratings, with zero for the rest."""
    scaled = history.values / (abs(history.values).max() or 1)  # so that squares cannot overflow
    ratings = interaction_matrix(history.users, history.items, scaled, history.shape)
    return _planner(history, fill_table(history, progress), ratings)


def _planner(history: History, table: RatingTable, points: Matrix) -> RatingPlanner:
    lowest, highest = table.scale.tolist()
    return RatingPlanner(history, table, points, Predictions(table.shares, (lowest, highest)))
