"""The sandbox's private git directory, and the way by which its commits reach the user's repository."""
