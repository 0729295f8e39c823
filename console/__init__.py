"""All that labdeck decides and does."""

VERSION = "0.2.0"
