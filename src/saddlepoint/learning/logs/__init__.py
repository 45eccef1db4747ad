"""From a log of past decisions to a policy, with bounds that hold."""
