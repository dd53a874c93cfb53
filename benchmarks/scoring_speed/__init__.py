"""How fast sway scores, beside other tools and the hardware."""
