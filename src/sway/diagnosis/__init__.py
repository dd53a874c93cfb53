"""Why a probe did not pass, and what to do next. It never changes a verdict."""
