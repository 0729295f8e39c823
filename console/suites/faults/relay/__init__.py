"""A loopback relay that follows the MySQL protocol far enough to see commits."""
