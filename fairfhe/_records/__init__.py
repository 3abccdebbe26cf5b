"""What a job finds, as the types that report.json stores, and the upgrade of what earlier releases stored."""
