"""From a fitted model and a split to figures, and how sure they are."""
