"""Tests, intervals and resampling: plain NumPy and SciPy, with explicit random generators."""
