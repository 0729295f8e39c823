"""Looking into a worker: before it is killed, after it has died, or when its holder asks."""
