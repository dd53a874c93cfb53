"""How fast sway generates, beside other tools."""
