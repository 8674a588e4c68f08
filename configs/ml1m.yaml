# The paper's experiment on MovieLens 1M, with α and γ chosen on validation.
data:
  source: ml-1m # downloaded on first use
split: {kind: random, test_fraction: 0.2}
seed: 0
engine: fast # `surprise` runs the stock classes, which give the same model in minutes
bases: [svd, svdpp] # with Surprise's defaults; change one as in `svdpp: {n_factors: 40}`
corrections: [q, offset, shuffled] # the Q-table, and two controls that cannot use order
history: train # a prediction sees earlier training ratings only
q:
  alpha: [3e-6, 3e-5, 3e-4, 3e-3, 1e-2] # a list is chosen from on validation; one number is used as it is
  gamma: [0, 0.4, 0.5, 0.6]
