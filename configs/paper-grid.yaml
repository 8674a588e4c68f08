# The grid behind the paper's figures 4 and 5: rlsvdpp sweep --config paper-grid.yaml --plot
data: {source: ml-1m}
split: {kind: random, test_fraction: 0.2}
bases: [svd, svdpp]
corrections: [q]
history: filled # as in paper.yaml
q:
  alpha: [3e-6, 3e-5, 3e-4, 3e-3, 3e-2, 0.3]
  gamma: [0.4, 0.5, 0.6]
