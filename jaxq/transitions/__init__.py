"""The random stream of transitions, which depends on the problem and the seed but never on the learner."""
