"""Local searches that use derivatives: SQP, moves between discrete values, and optax descent."""
