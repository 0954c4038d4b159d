"""The protocols, by the name that the `protocol` setting takes."""

from engine.protocols.clear import CLEAR
from engine.protocols.replicated import REPLICATED

PROTOCOLS = {"3pc": REPLICATED, "clear": CLEAR}
