"""ML's arithmetic on SEAL's ciphertexts, done on their raw residues with the processor's vector instructions.

All of it is public arithmetic, and equals SEAL's bit for bit. Keys, encryption and decryption stay in the libraries.
"""
