"""Split data: ML keeps its own columns, and multiplies Comp's encrypted ones by them.

Turns: Inquiry → a Roster of ids for each file, and Matched. Then the keys. For each question, any new SensitiveColumn,
then Ask → Answered, Lengths and Sums.

A job of several reviews may begin with LevelsWanted → LevelCounts. Each review is then an Inquiry, and needs no Roster,
key or column that an earlier one has had. ML may answer any of those requests with Declined.
"""
