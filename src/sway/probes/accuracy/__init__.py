"""`task_accuracy` for models that write nothing: classifiers, regressors and sentence encoders."""
