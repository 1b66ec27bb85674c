"""From the arguments of a call to a checked problem, or to an error that names the cause."""

from .checks import flag, floats, integer, number, require, require_non_negative
from .columns import find_features, per_column
from .data import read_data, row_weights
from .frames import column_labels, is_frame, label_array, real_values, require_same_rows
from .labels import read_strata
from .matching import Match, match_features
from .options import (
    DEFAULTS,
    CvOptions,
    Options,
    PathOptions,
    StabilityOptions,
    running_with,
    takes_options,
)
from .outcomes import in_order_of, make_losses, read_class_offsets, read_offset, read_outcomes
from .plink import Genotypes, read_bed
from .splits import random_generator, read_halves, read_splits
from .stack import Stack, hstack
from .survival import survival_loss
from .task import (
    path_task,
    read_lams,
    read_penalties,
    read_penalty,
    read_relax,
    read_relaxes,
    refit_shares,
)
