"""What several benchmarks use: data, adapters, resumable steps and timed processes."""
