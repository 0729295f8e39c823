"""This machine: its processes and sockets."""
