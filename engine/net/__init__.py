"""Authenticated links between named parties. This part knows nothing of MPC.

From the socket up: `tls` and `frames`, then a `stream` that `healing` moves to a new connection,
then `link` with its `channel`s, then `endpoint`, which makes links, and `mesh`, which makes one
to every peer, or else gives each a `notice`.
"""
