"""Ridge for many responses or columns, by matrix products that all the responses share.

It works in plain float64, and gives up with `TooCoarse` unless its error bounds keep the promises.
The other solvers then take over, and they also name whatever is wrong with the data.
"""
