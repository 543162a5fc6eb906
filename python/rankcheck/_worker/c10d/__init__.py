"""Our process group, and what carries its calls: the hub, or Gloo."""
