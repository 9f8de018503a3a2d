"""What follows from co-moments: VIF, mRMR, Lasso and least squares."""
