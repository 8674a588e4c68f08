# The paper's experiment on MovieLens 100K.
data: {source: ml-100k}
split: {kind: random, test_fraction: 0.2}
# For the u1 split that papers quote, use instead:
#   data: {source: ml-100k/u1.base, test: ml-100k/u1.test}
#   split: {kind: files}
bases: [svd, svdpp]
corrections: [q, offset, shuffled]
