"""Members with their bags, which give outputs and out-of-bag evidence."""
