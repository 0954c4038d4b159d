"""`3pc`: replicated secret sharing among three parties, one of which may be curious.

x = x0 + x1 + x2, and party i holds (x_i, x_i+1). Any two parties could rebuild x; one alone holds
two uniform numbers. The two holders of x_i also share a key, "key i", so they can agree on a
random x_i without a message. No preprocessing is needed.

The sharing and the product are those of Araki, Furukawa, Lindell, Nof and Ohara (CCS 2016).
"""

from engine.protocols.protocol import Primitives
from engine.protocols.replicated import bits, residues, sharing, shuffling, truncation

REPLICATED = Primitives(
    parts=2,
    public=sharing.public,
    input=sharing.share_input,
    open=sharing.open_to,
    multiply=sharing.multiply,
    reshare=sharing.reshare,
    conjoin=sharing.conjoin,
    truncate=truncation.truncate,
    truncate_product=truncation.truncate_product,
    lift=bits.lift,
    select=bits.select,
    power=bits.power,
    addends=bits.addends,
    leaves=bits.leaves,
    leaf_count=bits.leaf_count,
    uniform=sharing.uniform,
    shuffle=shuffling.shuffle,
    residues=residues.RESIDUES,
)
