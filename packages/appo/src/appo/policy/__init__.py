"""The networks, and the mixture of an offline and an online policy."""
