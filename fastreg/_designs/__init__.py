"""The only code that knows how X is stored."""

from .base import TILE_ENTRIES, Design, Gaps, Gathered, tiles
from .chunked import LocalChunks
from .dense import DenseDesign, Tile, is_readable, readable
from .genotypes import GenotypeDesign
from .sparse import SparseDesign
from .stacked import StackedDesign
from .store import Store, copy_of_columns, store_for
from .values import IF_MISSING, LARGEST_VALUE, reject_columns, reject_tiny_columns, require_finite
