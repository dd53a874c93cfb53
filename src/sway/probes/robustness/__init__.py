"""Whether answers stay right when the same thing is asked in another way."""
