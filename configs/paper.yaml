# Zhou et al. (2021), as we reconstruct it. Stock Surprise takes minutes on SVD++;
# `--set engine=fast` gives the same figures in seconds.
data: {source: ml-1m}
split: {kind: random, test_fraction: 0.2}
engine: surprise
bases: [svd, svdpp]
corrections: [q]
history: filled # our reading: a held-out earlier rating counts as its rounded prediction
q: {alpha: 3e-6, gamma: 0.6} # the paper's best setting
