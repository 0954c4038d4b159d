"""The release number. Parties compare it when they connect."""

RELEASE = "0.1.0"
