"""JVMs on this machine, seen with no agent."""
