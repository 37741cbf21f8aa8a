"""What a token may do, as far as a forge shows that without a write."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Rights:
    missing: list[str] = field(default_factory=list)
    """Each as something to do, such as "give the token read:user"."""
    unconfirmed: list[str] = field(default_factory=list)
