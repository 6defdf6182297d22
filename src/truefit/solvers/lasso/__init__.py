"""The lasso and the elastic net: single fits, paths of penalties, and their held-out errors."""
