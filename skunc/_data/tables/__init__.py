"""The user's table: its rows, and what each of its columns means."""
