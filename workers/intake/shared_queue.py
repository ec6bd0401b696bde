"""The handlers of the shared queue, which every worker serves."""

from workers.config.live import LiveSettings
from workers.intake.admission import Admission
from workers.intake.context_commands import ContextCommands
from workers.intake.dispatch import Dispatcher
from workers.intake.job_commands import JobCommands
from workers.intake.upload_commands import UploadCommands
from workers.ledger.command_log import CommandLog
from workers.ledger.contexts import ContextOperations
from workers.ledger.jobs import JobLedger
from workers.ledger.scripts import Scripts
from workers.ledger.uploads import UploadLedger


def shared_dispatcher(scripts: Scripts, settings: LiveSettings) -> Dispatcher:
    jobs, dispatcher = JobLedger(scripts), Dispatcher(CommandLog(scripts), settings)
    dispatcher.handlers = {
        **Admission(jobs, settings).handlers,
        **JobCommands(jobs, settings, dispatcher.dispatch).handlers,
        **ContextCommands(ContextOperations(scripts), settings).handlers,
        **UploadCommands(UploadLedger(scripts), settings).handlers,
    }
    return dispatcher
