"""Learning rules. Each is a scikit-learn estimator whose `fit` leaves a plain `network_`."""
