# Tuned baselines on MovieLens 1M, and what each correction adds to them. It takes some minutes.
data: {source: ml-1m}
split: {kind: random, test_fraction: 0.2}
bases: [svd, svdpp, knn]
corrections: [q, trace, offset, shuffled]
svd: {tune: true} # the model's own search space, searched on validation inside each split
svdpp: {tune: true}
models:
  knn: # any of Surprise's classes, by name
    kind: KNNBaseline
    k: [20, 40, 80]
    sim_options: {name: pearson_baseline, user_based: false, shrinkage: [400, 1600, 6400]}
