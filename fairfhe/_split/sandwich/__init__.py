"""Sandwich variances of a regression on ML's controls Q and Comp's groups G.

A coefficient's variance is Σ z² over the rows, with z = weight · residual · h. The vector h = Qb + Ga is that
coefficient's row of the inverse Hessian, applied to the regressors. Comp encrypts b and Ga, and likewise both parts of
the fitted values. ML forms z, and returns only the sums of its squares. Clustered errors square each
cluster's total of z instead. ML returns those totals under a secret rotation, which keeps their sum of squares.

Turns: the deep keys, once. Then Sandwich and each RowBlock → Sums.
"""
