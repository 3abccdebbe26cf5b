"""What the two parties share: messages, their encoding, and where numbers sit in ciphertexts."""
