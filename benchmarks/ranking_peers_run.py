"""A peer's top-10 lists, run in the peer's own environment.

    pip install torch==2.13.0+cpu 'rectools[torch]'     (or lenskit, in another environment)
    python ranking_peers_run.py rectools-sasrec train.csv test.csv lists.csv --seconds 600

Both files have the columns user, item, rating and time, and tied rows keep the file's order.
Writes user, item and rank. Prints JSON: the peer's own NDCG@10 over the users that it knows, and
the seconds to fit (from a table in memory) and to list and score. Imports are not timed.
"""

import argparse
import json
from datetime import timedelta
from time import perf_counter

import pandas as pd

K = 10


def rectools_run(train, test, options):
    from rectools.dataset import Dataset
    from rectools.metrics import NDCG
    from rectools.models import EASEModel

    model = sasrec(options) if options.peer == "rectools-sasrec" else EASEModel(options.l2)
    # Distinct times, so that no sort of the peer's can reorder ties.
    train = train.assign(weight=1.0, datetime=pd.to_datetime(range(len(train)), unit="s"))
    yield
    dataset = Dataset.construct(train[["user_id", "item_id", "weight", "datetime"]])
    model.fit(dataset)
    yield
    users = test.user_id.unique()
    lists = model.recommend(users, dataset, K, filter_viewed=True, on_unsupported_targets="ignore")
    yield lists, NDCG(K, divide_by_achievable=True).calc(lists, test)


def sasrec(options):
    """SASRec+ as github.com/antklen/sasrec-bert4rec-recsys23 runs it on ML-1M."""
    from pytorch_lightning import Trainer, seed_everything
    from rectools.models import SASRecModel

    def trainer():
        limits = {"max_time": timedelta(seconds=options.seconds), "max_epochs": -1}
        quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
        return Trainer(accelerator="cpu", enable_checkpointing=False, **limits, **quiet)

    seed_everything(options.seed, verbose=False)
    return SASRecModel(
        n_factors=64,
        n_blocks=2,
        n_heads=1,
        dropout_rate=0.1,
        session_max_len=options.length,
        loss="softmax",
        lr=0.001,
        batch_size=128,
        get_trainer_func=trainer,
    )


def lenskit_run(train, test, options):
    from lenskit import batch, topn_pipeline
    from lenskit.data import ItemListCollection, from_interactions_df
    from lenskit.knn.ease import EASEScorer
    from lenskit.metrics import NDCG, LogRankWeight, RunAnalysis

    yield
    pipeline = topn_pipeline(EASEScorer(regularization=options.l2), n=K)
    pipeline.train(from_interactions_df(train[["user_id", "item_id"]]))
    yield
    wanted = ItemListCollection.from_df(test[["user_id", "item_id"]], "user_id")
    lists = batch.recommend(pipeline, test.user_id.unique().tolist(), n=K, n_jobs=options.jobs)
    discount = LogRankWeight(offset=1)  # Its default leaves the second rank undiscounted.
    scores = RunAnalysis(NDCG(n=K, weight=discount)).measure(lists, wanted)
    yield lists.to_df(), scores.list_metrics().iloc[:, 0].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", choices=["rectools-sasrec", "rectools-ease", "lenskit-ease"])
    for name in ("train", "test", "lists"):
        parser.add_argument(name)
    parser.add_argument("--seconds", type=float, default=600, help="for SASRec to train")
    parser.add_argument("--length", type=int, default=200, help="SASRec's; 50 for sparse data")
    parser.add_argument("--l2", type=float, default=500, help="EASE's")
    parser.add_argument("--relevant", type=float, help="the lowest rating that is a hit")
    parser.add_argument("--jobs", type=int, default=1, help="LensKit's processes; try both ways")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    names = {"user": "user_id", "item": "item_id"}
    train, test = (pd.read_csv(at).rename(columns=names) for at in (options.train, options.test))
    train = train.sort_values("time", kind="stable")
    test = test[test.user_id.isin(train.user_id)]
    if options.relevant is not None:
        test = test[test.rating >= options.relevant]

    # A run pauses after its imports, after its fit, and with its results.
    run = (lenskit_run if options.peer == "lenskit-ease" else rectools_run)(train, test, options)
    (_, started), (_, fitted), ((lists, ndcg), ended) = ((step, perf_counter()) for step in run)
    lists[[*names.values(), "rank"]].to_csv(options.lists, header=[*names, "rank"], index=False)
    seconds = {"fit_seconds": fitted - started, "evaluate_seconds": ended - fitted}
    print(json.dumps({"ndcg@10": float(ndcg), "seconds": ended - started} | seconds))


if __name__ == "__main__":
    main()
