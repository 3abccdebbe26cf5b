"""What the methods share in which ML keeps its own columns, and multiplies Comp's encrypted ones by them.

Turns: Inquiry and Ids → Matched. After the keys and each SensitiveColumn, SplitProducts → Lengths and Sums. For each
score, ScoreSums → Scored, Lengths and Sums. For each sensitive feature, BinSums → Binned, Lengths and Sums.
"""
