"""Judging models that write nothing: classifiers, regressors, reward models and encoders."""
