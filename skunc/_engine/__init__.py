"""Layer 3: one stacked forward pass, backward pass and optimiser."""
