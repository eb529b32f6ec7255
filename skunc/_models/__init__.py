"""skunc's own models: networks and trees that read raw tables."""
