"""Families: how a linear predictor gives a mean, and how far that is from y."""

from .base import CurvedFamily, Family, FamilyName
from .binomial import Binomial
from .cox import Cox
from .gaussian import Gaussian
from .multinomial import Multinomial
from .poisson import Poisson

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Gaussian(), Binomial(), Multinomial(), Poisson(), Cox())
}
