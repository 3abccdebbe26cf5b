"""Split data: ML keeps its own columns, and multiplies Comp's encrypted ones by them.

Turns: Inquiry → a Roster of ids for each file, and Matched. Then the keys. For each question, any new SensitiveColumn,
then Ask → Answered, Lengths and Sums.
"""
