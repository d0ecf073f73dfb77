"""Motion fitted to a series of whole volumes. `fit.fit_series` is the way in."""
