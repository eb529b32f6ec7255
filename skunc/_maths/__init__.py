"""Layer 1: pure maths on arrays."""
