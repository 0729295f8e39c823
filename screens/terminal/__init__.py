"""The only place that touches Textual's internals."""
