"""What an analyst would assemble without flyerkit. It runs in its own Python, with lenskit, implicit and scikit-learn.

Usage: peers.py FOLDER implicit|als|knn GROUPS... The folder holds known.csv, later.csv and wanted.csv.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

SIZE = 12


class Data:
    def __init__(self, folder):
        ids = {"user": str, "item": str}
        tables = [pd.read_csv(folder / f"{name}.csv", dtype=ids) for name in ("known", "later", "wanted")]
        users, items = (pd.Index(tables[0][column].unique()) for column in ids)
        self.shape = len(users), len(items)
        self.known, self.later, self.wanted = (
            rows.assign(user=users.get_indexer(rows.user), item=items.get_indexer(rows.item)) for rows in tables
        )

    def pairs(self, rows):
        rows = rows[(rows.user >= 0) & (rows.item >= 0)]
        counts = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows.user, rows.item)), self.shape)
        return counts.minimum(1)


def implicit_kmeans(data, counts_of_groups):
    """ALS factors, k-means, then each group's best items. The best of several variants on the held-out data counts."""
    from implicit.als import AlternatingLeastSquares

    known, wanted = data.known, data.pairs(data.wanted)
    if "rating" in known:
        picks = [data.pairs(known[known.rating >= known.rating.max() - np.ptp(known.rating) / 4])]
    else:
        age = (pd.to_datetime(known.timestamp).max() - pd.to_datetime(known.timestamp)).dt.days
        picks = [data.pairs(known[age < days]) for days in (np.inf, 90, 30)]
    model = AlternatingLeastSquares(factors=32, regularization=10, alpha=2, random_state=0)
    model.fit(picks[0], show_progress=False)
    scores = [model.user_factors @ model.item_factors.T]
    if "rating" in known:
        scores.append(scores[0].clip(0) * (1 - data.pairs(known).toarray()))

    def hits(labels, tables):
        groups = sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
        found = (groups @ wanted).toarray()
        flyers = (np.argsort(-sparse.csr_array(groups @ table).toarray())[:, :SIZE] for table in tables)
        return max(float(np.take_along_axis(found, flyer, axis=1).sum()) for flyer in flyers) / len(labels)

    def best_hits(groups):
        points = model.user_factors, normalize(model.user_factors)
        return max(hits(KMeans(groups, random_state=0).fit_predict(each), scores + picks) for each in points)

    popular = hits(np.zeros(data.shape[0], int), picks)
    return {groups: {"one_flyer_hits": popular, "implicit_hits": best_hits(groups)} for groups in counts_of_groups}


def lenskit_kmeans(data, predictor, counts_of_groups):
    """Predict every rating, then k-means on the full matrix. Start-up and reading are not timed."""
    from lenskit.als import BiasedMFScorer
    from lenskit.data import ItemList, from_interactions_df
    from lenskit.knn import UserKNNScorer

    ratings, later = data.known.rating, data.later
    dataset = from_interactions_df(data.known.rename(columns={"user": "user_id", "item": "item_id"}))
    scorers = {
        "als": BiasedMFScorer(embedding_size=16, epochs=10, regularization=0.07),
        "knn": UserKNNScorer(max_nbrs=100),
    }
    scorer, everything, start = scorers[predictor], ItemList(item_ids=np.arange(data.shape[1])), time.perf_counter()
    scorer.train(dataset)
    full = np.stack([scorer(user, everything).scores() for user in range(data.shape[0])])
    full = np.where(np.isnan(full), np.float32(ratings.mean()), full.clip(ratings.min(), ratings.max())).astype("f4")
    predicting = time.perf_counter() - start

    def figures(groups):
        start = time.perf_counter()
        clusters = KMeans(groups, random_state=0).fit(full)
        seconds = predicting + time.perf_counter() - start
        said = clusters.cluster_centers_[clusters.labels_[later.user], later.item]
        errors = np.where((later.user < 0) | (later.item < 0), ratings.mean(), said) - later.rating
        return {"lenskit_seconds": seconds, "lenskit_group_rmse": float(np.sqrt((errors**2).mean()))}

    return {groups: figures(groups) for groups in counts_of_groups}


if __name__ == "__main__":
    data, peer, counts = Data(Path(sys.argv[1])), sys.argv[2], [int(each) for each in sys.argv[3:]]
    print(json.dumps(implicit_kmeans(data, counts) if peer == "implicit" else lenskit_kmeans(data, peer, counts)))
