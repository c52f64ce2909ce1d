from . import stats as stats
from .errors import InputError as InputError
from .errors import PolliscapeError as PolliscapeError
from .errors import PolliscapeWarning as PolliscapeWarning
from .io.occurrences import read_occurrences as read_occurrences
from .sdm.maxent import Maxent as Maxent
from .study.run import run_study as run_study
from .visitation.cnn import VisitationCNN as VisitationCNN
