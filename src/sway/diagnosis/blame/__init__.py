"""From a probe's bad answers to the training rows that taught them."""
