"""The protocols, by the name that the `protocol` setting takes."""

from engine.protocols.additive import ADDITIVE
from engine.protocols.clear import CLEAR
from engine.protocols.replicated import REPLICATED

PROTOCOLS = {"3pc": REPLICATED, "2pc": ADDITIVE, "2pc-dealer": ADDITIVE, "clear": CLEAR}
