"""Workers, threads and chunks of rows."""
