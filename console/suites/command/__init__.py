"""The command suite: the jobs of a jobs.json, run across slots."""
