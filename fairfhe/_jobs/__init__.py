"""The three jobs, which are the audit, the review and the score test, and each party's driver."""
