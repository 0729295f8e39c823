"""Where artifacts are kept: a folder, an S3 bucket, or tables in a staging database."""
