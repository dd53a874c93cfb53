"""Probes of log-likelihood, which say whether a model moved the right way.

An item's gain is its mean log-probability per scored token under the fine-tune, less the base's.
"""
