"""Rating-prediction experiments: does the order of a user's ratings help, and is the gain real?"""

__version__ = "0.1.0"
