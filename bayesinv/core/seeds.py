"""Every run has a seed that is recorded, whether or not the user chose it."""

import secrets

from bayesinv.core.errors import check_count


def resolve_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(31)
    check_count("the seed", seed, 0, 2**63 - 1)
    return int(seed)
