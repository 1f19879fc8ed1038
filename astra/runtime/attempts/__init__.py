"""Several attempts at one request, side by side, of which only the best reaches the user's folder.

The user's session, the origin, runs no sandbox meanwhile. Each attempt is a fork of it, and the origin then takes over
the winner's history. To read the code, start with `contest.py`.
"""
