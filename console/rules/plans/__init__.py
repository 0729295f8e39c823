"""Rule plans: their format, and all that can be checked without a row. No Polars here."""
