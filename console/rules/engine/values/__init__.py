"""Values as Polars expressions: casts, conditions, formulas, and the rewriting of text."""
