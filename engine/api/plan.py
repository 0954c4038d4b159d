"""The public face of a traced function."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from engine.api.description import describe_run
from engine.compiler.compile import Compilable, program_of, schedule_of
from engine.compiler.schedule import Schedule
from engine.compiler.variants import first_and_later
from engine.config.cluster import name_fault
from engine.config.settings import Settings
from engine.cost.forecast import forecast
from engine.cost.profile import Profile, predict
from engine.errors import InputError
from engine.graph.file_format import load_program, save_program
from engine.graph.nests import flatten, path_name
from engine.graph.operations import evaluate
from engine.graph.program import by_name
from engine.graph.state import STATE_IS_PUBLIC
from engine.library.numpy_rules import load_rules
from engine.models.extras import extra
from engine.runtime.offline import estimate
from engine.runtime.roster import fill_roster, target_of
from engine.runtime.secret import Secret
from engine.runtime.variants import fitted, secrets_in
from engine.tables.intake import with_tables_packed
from engine.tables.results import with_tables_unpacked
from engine.tables.schema import require_sound
from engine.tables.tracing import trace_study


def trace(
    fn: Callable[..., Any],
    inputs: Mapping[str, Any],
    outputs: Any,
    state: Mapping[str, Any] | None = None,
    *,
    min_group: int | None = None,
) -> "Plan":
    """Turn a numpy or pandas function into a plan, from shapes and owners alone.

    `inputs` has an `Input`, or a nest of them, for each parameter of `fn`. `outputs` says who
    learns the result: a party, a list of parties, `SHARED`, or a dict of those, key by key.
    Any array that `fn` takes from elsewhere becomes a public constant of the plan.

    `state` has default values for public inputs, which are saved with the plan. A name that
    `inputs` leaves out is declared public, with its value's shape and dtype.

    A plan that opens groups must state `min_group`. Those with fewer rows are left out.
    """
    leaves, structure = flatten(state)
    for path, leaf in zip(structure.paths(), leaves, strict=True):
        if isinstance(leaf, Secret):
            raise InputError(f"{path_name(('state', *path))} is a Secret. {STATE_IS_PUBLIC}")
    load_rules()
    return Plan(trace_study(fn, inputs, outputs, state, min_group))


class Plan(Compilable):
    """What the parties agree to compute. Make one with `trace` or `Plan.load`."""

    @property
    def digest(self) -> str:
        """SHA-256, in hex, of all but paths, line numbers and scope names."""
        return program_of(self).digest

    @property
    def state(self) -> dict[str, Any]:
        """The read-only defaults, by input name. A part of an input that has none is None."""
        program = program_of(self)
        defaults = {at: value[()] for at, value in program.state.items()}
        paths = program.argument_structure.paths()
        names = {paths[at][0] for at in program.state}
        nested = program.argument_structure.build(map(defaults.get, range(len(paths))))
        return {name: value for name, value in nested.items() if name in names}

    def bind(self, roles: Mapping[str, str] | None = None, /, **names: str) -> Self:
        """A plan whose roles have other parties' names: `plan.bind(alice="north")`.

        Roles that are left out keep their names. No party may end up with two roles.
        """
        roles = {} if roles is None else roles
        if not isinstance(roles, Mapping):
            raise InputError(f"bind takes a dict of roles to names, not a {type(roles).__name__}.")
        if twice := sorted(roles.keys() & names.keys()):
            raise InputError(f"The role {twice[0]} is bound twice.")
        names = {**roles, **names}
        for role, name in names.items():
            if fault := name_fault(name):
                raise InputError(f"Cannot bind {role}: {fault}")
        return type(self)(program_of(self).bind(names))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Evaluate in the clear, in float64, on everyone's inputs."""
        program = program_of(self)
        names = [str(name) for name in program.argument_structure.children]
        arguments = with_tables_packed(program, by_name("plan", names, args, kwargs))
        given = program.gather(arguments, lambda slot: True)
        arrays = [spec.accept(given[at], name) for at, (name, spec) in enumerate(program.inputs)]
        # Copies, as results may share memory with constants and with each other.
        result = program.assemble([np.array(x)[()] for x in evaluate(program.graph, arrays)])
        return with_tables_unpacked(program, result)

    def cost(
        self,
        *,
        parties: Sequence[str] | None = None,
        secrets: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> Profile:
        """What a run would send, by scope, and in `.bill` the material that it would use.

        With a `network`, it has the seconds that a run without a store would take on it.
        `parties` is needed only where the plan does not name them all and the default protocol
        depends on their number. Without `secrets`, the shared inputs by name, each declared range
        of theirs is taken to need a check, and none to carry a mark.

        That is a connection's first run on these Secrets. If the plan has shared weights, `.later`
        has the cost of each further run on the same ones.
        """
        names = list(program_of(self).parties if parties is None else parties)
        if parties is None:
            names = fill_roster(names, settings.get("protocol"))
        resolved = Settings.resolve(settings, len(names))
        program = program_of(self)
        target = target_of(resolved, names, program)
        schedule = schedule_of(self, fitted(target, program, secrets_in(program, secrets)))

        def predicted(run: Schedule) -> Profile:
            offline, network = estimate(target.protocol, run.bill), resolved.network
            times = forecast(run, target, network, offline) if network else None
            return predict(run, offline, times)

        first, later = first_and_later(schedule)
        return replace(predicted(first), later=predicted(later) if later else None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan to a file. It holds the public constants and state, and no code."""
        save_program(program_of(self), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved plan, without running or importing anything that the file names."""
        program = load_program(path)
        require_sound(program, path)
        return cls(program)

    def to_torch(self) -> Any:
        """A torch.nn.Module that computes the plan in the clear, with its state as parameters."""
        if program_of(self).has_tables:
            raise InputError("to_torch takes a plan of arrays, and this one has tables.")
        extra("torch")
        from engine.models.torch_module import PlanModule

        return PlanModule(program_of(self))

    def __repr__(self) -> str:
        program = program_of(self)
        inputs, outputs = ", ".join(map(str, program.argument_structure.children)), program.outputs
        return f"<Plan {self.digest[:12]}: ({inputs}) -> {', '.join(o.name for o in outputs)}>"

    def __str__(self) -> str:
        """Who brings and who learns what, how it is made, and what the default settings check."""
        return format(self)

    def __format__(self, form: str) -> str:
        """`f"{plan:full}"` leaves out no formula."""
        if form not in ("", "full"):
            raise InputError(f"A plan's only format is 'full', not {form!r}.")
        parties = fill_roster(list(program_of(self).parties), None)
        settings = Settings.resolve({}, min(len(parties), 3))
        return f"Plan {self.digest}\n{describe_run(self, settings, parties, {}, full=bool(form))}"
