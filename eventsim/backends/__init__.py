"""The two ways to run a network, `event` and `clocked`, and the protocol that they share."""
