"""The compiled programs that were used last. `jax.jit` alone would keep one for every shape that it ever met."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree_util import PyTreeDef
from jaxtyping import PyTree

from ..core.tracing import shapes_of

BY_RUN, SHARED = PartitionSpec("run"), PartitionSpec()
KEPT = 16  # at about 3 MB each


def program_for(
    kernel: Callable[..., PyTree], options: Hashable, mesh: Mesh, *arguments: PyTree
) -> Callable[..., PyTree]:
    """`kernel(options, state, runs, *shared) -> state`, compiled for arguments like these. It updates in place.

    `state` and `runs` are divided among the devices of `mesh` along their first axis.
    """
    leaves, structure = jax.tree.flatten(arguments)
    return compiled(kernel, options, mesh, structure, tuple(shapes_of(leaves)))


@lru_cache(maxsize=KEPT)
def compiled(
    kernel: Callable[..., PyTree],
    options: Hashable,
    mesh: Mesh,
    structure: PyTreeDef,
    shapes: tuple[jax.ShapeDtypeStruct, ...],
) -> Callable[..., PyTree]:
    arguments = jax.tree.unflatten(structure, shapes)
    specs = BY_RUN, BY_RUN, *[SHARED] * (len(arguments) - 2)
    call: Callable[..., PyTree] = partial(kernel, options)
    if mesh.size > 1:
        call = jax.shard_map(call, mesh=mesh, in_specs=specs, out_specs=BY_RUN, check_vma=False)
    shardings = tuple(NamedSharding(mesh, spec) for spec in specs)
    jitted = jax.jit(call, donate_argnums=0, in_shardings=shardings, out_shardings=shardings[0])
    # An engine is always compiled. The pure layer is the place to step through a rule.
    with jax.disable_jit(False):
        program = jitted.lower(*arguments).compile()

    def run(*given: PyTree) -> PyTree:
        with jax.enable_x64(True), jax.disable_jit(False):  # these settings belong to a thread
            return jax.block_until_ready(program(*given))

    return run
