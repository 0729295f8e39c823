"""A slot's servers: their files, processes and binlogs."""
