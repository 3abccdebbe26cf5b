"""A logistic regression on ML's columns X and Comp's encrypted columns S.

ML fits X alone, in plain. Adding S shifts each row's predictor by u = Xδ + Sγ. Comp takes Newton's steps in δ and γ,
which ML sees only encrypted, and ML returns the totals behind the gradient and the Hessian.
docs/method/split.md has more.

Turns: FitBase → FittedBase or WhitenedBase. Then the deep keys, once. Regression and each RowBlock → Sums, at ML's
fit. At each later point, Shift and each RowBlock → Sums.
"""
