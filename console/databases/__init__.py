"""From a URL or an address to a connection."""
