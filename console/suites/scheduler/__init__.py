"""What xxl-job really does on retry, misfire, crash and failover."""
