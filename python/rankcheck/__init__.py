"""Find out whether distributed-training code is right."""
