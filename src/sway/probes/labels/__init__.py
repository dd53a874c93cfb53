"""People's labels, and how they correct a judge's scores."""
