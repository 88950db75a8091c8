"""Messages between an agent and its readers, and their framing. No I/O."""
