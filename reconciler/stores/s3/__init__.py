"""One S3 bucket as a store."""
