"""From a spec and its opened inputs to a plan. Nothing here loads a model or writes a file."""
