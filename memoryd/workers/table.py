"""Every worker. To add one, list its class here and its name in `schemas.records.WorkerName`."""

from memoryd.workers.consolidation import ConsolidationWorker
from memoryd.workers.decay import DecayWorker
from memoryd.workers.distillation import DistillationWorker
from memoryd.workers.encoding import EncodingWorker
from memoryd.workers.handoff import HandoffWorker
from memoryd.workers.judging.worker import JudgingWorker
from memoryd.workers.learning import LearningWorker

# Each makes work only for those after it, so backlogs counted in this order miss none in transit.
# The exception is a conflict that encoding finds, which waits for judging.
WORKERS = (
    HandoffWorker,
    LearningWorker,
    JudgingWorker,
    DistillationWorker,
    ConsolidationWorker,
    EncodingWorker,
    DecayWorker,
)
