"""Plans the work, calibrates it against nulls, and decides the verdicts."""
