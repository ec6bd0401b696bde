"""The Redis keys, which docs/internals/redis-layout.md lists. The Lua scripts spell them too.

Free text, such as an owner's name, always comes last in a key, so that two keys cannot collide.
"""

FORMAT = 1
"""The version of this layout, kept in the field `format` of `meta`."""

ARQ_PAYLOAD = "arq:job:"
ID_BUCKET_LENGTH = 3
ORDER_DIGITS = 12
"""A member of a line is the job's order in this many digits, and then its id."""
URGENT = 1
"""The queue score of commands that must take effect before any more jobs start."""


class Keys:
    """The keys of one installation."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        # Written by clients.
        self.commands = f"{prefix}:commands"
        self.inbox = f"{prefix}:inbox"
        self.pushed = f"{prefix}:pushed"
        # Written by workers.
        self.meta = f"{prefix}:meta"
        self.events = f"{prefix}:events"
        self.results = f"{prefix}:results"
        self.wake = f"{prefix}:wake"
        self.handled = f"{prefix}:handled"
        self.timers = f"{prefix}:timers"
        self.owners = f"{prefix}:owners"
        self.rules = f"{prefix}:rules"
        self.rules_seen = f"{prefix}:rules:seen"
        self.workers = f"{prefix}:workers"
        self.contexts = f"{prefix}:contexts"
        self.specs = f"{prefix}:specs"
        self.shapes = f"{prefix}:shapes"
        self.gpus_held = f"{prefix}:usage:gpus"
        self.lines = f"{prefix}:lines"
        self.teams = f"{prefix}:teams"
        self.usage_total = f"{prefix}:usage:total"
        self.artifact_deletions = f"{prefix}:artifact-deletions"
        self.refused_uploads = f"{prefix}:refused-uploads"

    def context_commands(self, context: str) -> str:
        return f"{self.prefix}:commands:{context}"

    def arq_id(self, command_id: str) -> str:
        """arq's own keys have no prefix, so the prefix goes into the id."""
        return f"{self.prefix}:{command_id}"

    def reply(self, command_id: str) -> str:
        return f"{self.prefix}:reply:{command_id}"

    def job(self, job_id: str) -> str:
        return f"{self.prefix}:job:{job_id}"

    def dependents(self, job_id: str) -> str:
        return f"{self.prefix}:dependents:{job_id}"

    def ids(self, id_prefix: str) -> str:
        return f"{self.prefix}:ids:{id_prefix[:ID_BUCKET_LENGTH]}"

    def by_state(self, state: str, owner: str) -> str:
        return f"{self.prefix}:index:{state}:{owner}"

    def by_group(self, group: str) -> str:
        return f"{self.prefix}:index:group:{group}"

    def by_tag(self, name: str, value: str) -> str:
        return f"{self.prefix}:index:tag:{name}={value}"

    def by_context(self, context: str) -> str:
        return f"{self.prefix}:index:context:{context}"

    def line(self, line_id: str) -> str:
        return f"{self.prefix}:line:{line_id}"

    def verdicts(self, line_id: str) -> str:
        return f"{self.prefix}:verdicts:{line_id}"

    def context(self, context: str) -> str:
        return f"{self.prefix}:context:{context}"

    def lease(self, context: str) -> str:
        return f"{self.prefix}:lease:{context}"

    def context_error(self, context: str) -> str:
        return f"{self.prefix}:trouble:{context}"

    def active(self, context: str) -> str:
        return f"{self.prefix}:active:{context}"

    def stopping(self, context: str) -> str:
        return f"{self.prefix}:stopping:{context}"

    def fences(self, context: str) -> str:
        return f"{self.prefix}:fences:{context}"

    def owned_objects(self, context: str) -> str:
        return f"{self.prefix}:companions:{context}"

    def nodes(self, context: str) -> str:
        return f"{self.prefix}:nodes:{context}"

    def hardware(self, context: str) -> str:
        return f"{self.prefix}:hardware:{context}"

    def secrets(self, owner: str) -> str:
        return f"{self.prefix}:secrets:{owner}"

    def launch_secrets(self, context: str) -> str:
        return f"{self.prefix}:launch-secrets:{context}"

    def upload(self, upload_id: str, owner: str) -> str:
        return f"{self.prefix}:upload:{upload_id}:{owner}"

    def upload_keys(self, upload_id: str, owner: str) -> str:
        return f"{self.prefix}:upload-keys:{upload_id}:{owner}"

    def usage_bucket(self, step: int, start: int) -> str:
        return f"{self.prefix}:usage:{step}:{start}"

    def logs(self, job_id: str) -> str:
        return f"{self.prefix}:logs:{job_id}"

    def artifacts(self, job_id: str) -> str:
        return f"{self.prefix}:artifacts:{job_id}"

    def artifact(self, copy_id: str) -> str:
        return f"{self.prefix}:artifact:{copy_id}"

    def retired(self, context: str) -> str:
        return f"{self.prefix}:retired:{context}"

    def tunnel(self, mux: str) -> str:
        """A channel, which clients publish on too."""
        return f"{self.prefix}:tunnel:{mux}"

    def avoided(self, context: str) -> str:
        return f"{self.prefix}:avoided:{context}"
