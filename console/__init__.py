"""All that labdeck decides and does."""

VERSION = "0.1.0"
