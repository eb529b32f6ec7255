"""Layer 8: members with their bags, which give outputs and out-of-bag evidence."""
