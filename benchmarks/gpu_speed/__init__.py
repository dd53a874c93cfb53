"""How fast sway is with a 7B model on a GPU, beside other tools."""
