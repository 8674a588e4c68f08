# What runs with neither --config nor --data: seeded SYNTHETIC ratings, made offline, in which each
# user's mood drifts from one rating to the next. The planted order effect is far larger than any in
# real data.
data: {source: demo}
bases: [svd, svdpp]
corrections: [q, offset, shuffled]
