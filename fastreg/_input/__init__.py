"""From the arguments of a call to a checked problem, or to an error that names the cause."""

from .checks import flag, floats, integer, number, require_non_negative
from .data import joint_loss, read_data, separate_losses
from .frames import is_frame, real_values, require_same_rows
from .matrix import as_design
from .options import DEFAULTS, CvOptions, Options, PathOptions, running_with, takes_options
from .splits import make_splits, random_generator
from .task import (
    bound_pair,
    given_lams,
    path_task,
    per_column,
    read_grid,
    read_penalties,
    read_penalty,
)
