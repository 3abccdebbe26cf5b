from sklearn.linear_model import LogisticRegression

scorecards = [LogisticRegression(), LogisticRegression(C=0.01)]
