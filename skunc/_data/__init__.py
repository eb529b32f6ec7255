"""What users bring: tables, targets, weights and groups; and bags of rows."""
