"""Folders as content-addressed trees: recorded, compared, merged and written back.

These words are used throughout the package:

A *tree* is the id of a folder's recorded contents. A *pin* keeps a tree from garbage collection on behalf of an
*owner*, which is usually a session's id.

A *scan* records a real folder as a tree. A *stamp* is the part of a file's `lstat` that shows whether it has changed. A
*prefix* is a folder's relative path with a slash after it, or "" for the root.

A *draft* is a file that is written under a temporary name and then moved into place. A *clash* is a merge conflict.
"""
