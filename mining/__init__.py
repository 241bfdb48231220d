"""Methods, correlations, reverse annotation and metrics: arrays in, arrays out."""
