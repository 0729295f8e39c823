"""What keys, commands and remote calls all go through."""
