"""One server: who blocks whom, who is connected, and what they run."""
