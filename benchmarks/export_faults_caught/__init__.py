"""How many broken exports `export_parity` catches."""
