"""How many real mistakes in training and exporting sway catches."""
