"""Layer 2: the user's rows, the bags drawn from them, and tables as numbers."""
