"""`2pc` and `2pc-dealer`: additive sharing between two parties, either of which may be curious.

x = x0 + x1, and party i holds x_i. Until a result is opened, whatever a party sends is masked by
material that the other has never seen; see `engine.protocols.material`. The two protocols share
this online phase, and differ in where the material comes from.
"""

from engine.protocols.additive import bits, products, residues, sharing, shuffling, transfer
from engine.protocols.additive.weights import KEPT
from engine.protocols.protocol import Primitives

ADDITIVE = Primitives(
    parts=1,
    public=sharing.public,
    input=sharing.share_input,
    open=sharing.open_to,
    multiply=products.multiply,
    reshare=products.reshare,
    conjoin=products.conjoin,
    truncate=transfer.truncate,
    truncate_product=transfer.truncate_product,
    lift=transfer.lift,
    select=transfer.select,
    power=transfer.power,
    addends=bits.addends,
    leaves=bits.leaves,
    uniform=sharing.uniform,
    shuffle=shuffling.shuffle,
    residues=residues.RESIDUES,
    multiplies_private=True,
    kept=KEPT,
)
