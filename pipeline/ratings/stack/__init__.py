"""The track's own `auto`: boosted trees on out-of-fold predictions of recommenders."""
