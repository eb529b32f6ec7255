"""One stacked forward pass, backward pass and optimiser."""
