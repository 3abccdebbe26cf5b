"""What the evidence comes to under the user's policy."""
