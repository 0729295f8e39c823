"""The batch tools' files, variables and runners."""
