"""What a lab keeps on disk, and removing what it no longer needs."""
