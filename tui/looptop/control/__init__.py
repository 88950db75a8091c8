"""Acts on processes: starts them, signals them and ends them."""
