"""What runs in an algorithm's own process.

Its interpreter may be another one, as old as Python 3.8, with only numpy, pandas and the
algorithm's library. So these files import nothing else from `pipeline`.
"""
