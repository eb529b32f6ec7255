"""How far new rows lie from the training rows, and how odd they are."""
