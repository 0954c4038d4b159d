"""A study: data owners who compute nothing send their shares to the parties, and leave.

A contributor fills in the study's `form` and is done after `submitting`. Each party keeps what it
is `collecting` in its `inbox`. A run begins with a `roll` call, and `running` does the rest.
`study` is all this from Python.
"""
