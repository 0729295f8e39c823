"""The pool, its servers, leases and candidates."""
