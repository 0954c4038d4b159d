"""The keys of one job. None is stored, and a job makes only those that its bill needs."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from engine.preprocessing.ot.messages import receive, send
from engine.preprocessing.rlwe.parameters import Parameters
from engine.preprocessing.rlwe.scheme import Evaluator, SecretKey
from engine.protocols.primitive import Rounds, together

KeyName = tuple[int, Parameters]
"""The party that holds the secret, and the key's parameters."""


@dataclass
class Keys:
    ours: dict[Parameters, SecretKey] = field(default_factory=dict)
    theirs: dict[Parameters, Evaluator] = field(default_factory=dict)

    def exchange(self, me: int, names: Iterable[KeyName]) -> Rounds[None]:
        yield from together(*[self._introduce(me, *name) for name in sorted(names)])

    def _introduce(self, me: int, holder: int, parameters: Parameters) -> Rounds[None]:
        if holder == me:
            self.ours[parameters] = SecretKey(parameters)
            yield from send(1 - me, self.ours[parameters].public_key())
        else:
            message = yield from receive(holder, parameters.key_bytes)
            self.theirs[parameters] = Evaluator(parameters, message)
