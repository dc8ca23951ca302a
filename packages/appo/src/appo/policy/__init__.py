"""From a state to an action: the mixture of an offline and an online policy."""
