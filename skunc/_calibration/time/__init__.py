"""What later rows cost, and what their outcomes show."""
