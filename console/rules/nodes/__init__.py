"""Executing a flow's nodes, and recovering those that broke off."""
