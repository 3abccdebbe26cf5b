"""What Comp does around any fit: screening the features, checking the result and testing the coefficients."""
