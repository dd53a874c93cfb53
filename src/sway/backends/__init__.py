"""Everything that runs a model. Heavy libraries are imported only when a backend is first used."""
