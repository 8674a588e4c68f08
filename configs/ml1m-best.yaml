# Every model side by side on MovieLens 1M. The bayes fits take most of the time.
data: {source: ml-1m}
split: {kind: random, test_fraction: 0.2}
bases: [svd, svdpp, bayes]
corrections: [q, trace, offset, shuffled]
