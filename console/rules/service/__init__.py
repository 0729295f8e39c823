"""The HTTP service that executes nodes for an orchestrator, its tokens, and the Kestra export."""
