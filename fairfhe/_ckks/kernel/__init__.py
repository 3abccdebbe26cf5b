"""ML's arithmetic on SEAL's ciphertexts, done on their raw residues with the processor's vector instructions.

All of it is public arithmetic, and equals SEAL's bit for bit. Keys, encryption and decryption stay in the libraries.

    vectors.py    writing machine code from Python
    routines.py   the loops: transforms, sums of products, and steps on rows
    ring.py       the primes and their tables, and polynomials as arrays
    plans.py      which rows each operation reads and writes
    encoder.py    numbers as polynomials
    evaluator.py  CKKS's operations, as a back end
"""
