"""Models, games and policies in CSV, xlsx, Parquet and frames."""
