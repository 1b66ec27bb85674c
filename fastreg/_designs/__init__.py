"""The only code that knows how X is stored."""

from .base import TILE_ENTRIES, Design, Gathered, tiles
from .chunked import LocalChunks
from .dense import DenseDesign, Tile, is_readable
from .sparse import SparseDesign
from .store import ColumnStore, columns_of
from .values import LARGEST_VALUE, reject_columns, reject_tiny_columns, require_finite
