"""Every failure that astra explains to its user. A message names the cause and the remedy."""

from enum import StrEnum


class Status(StrEnum):
    """How a run ended. The values are stored as `exit_status`."""

    SUBMITTED = "Submitted"
    ANSWERED = "Answered"
    RECORDED = "Recorded"
    LIMITS_EXCEEDED = "LimitsExceeded"
    TIME_EXCEEDED = "TimeExceeded"
    COST_EXCEEDED = "CostExceeded"
    REPEATED_FORMAT_ERROR = "RepeatedFormatError"
    REPEATED_ACTION = "RepeatedAction"
    CONTEXT_WINDOW_EXCEEDED = "ContextWindowExceeded"
    VERIFICATION_FAILED = "VerificationFailed"
    NEEDS_REVIEW = "NeedsReview"
    MODEL_ERROR = "ModelError"
    SANDBOX_ERROR = "SandboxError"
    STORAGE_ERROR = "StorageError"
    INTERRUPTED = "Interrupted"
    TERMINATED = "Terminated"

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self, 1)


_EXIT_CODES = {
    Status.SUBMITTED: 0,
    Status.ANSWERED: 0,
    Status.RECORDED: 0,
    Status.MODEL_ERROR: 3,
    Status.SANDBOX_ERROR: 3,
    Status.STORAGE_ERROR: 3,
    Status.VERIFICATION_FAILED: 4,
    Status.NEEDS_REVIEW: 5,
    Status.INTERRUPTED: 130,
    Status.TERMINATED: 143,
}


class AstraError(Exception):
    """The base of every error that astra explains. The command line prints these without a traceback."""

    exit_code = 2


class UsageError(AstraError):
    """Bad arguments, settings or input files."""


class Stop(AstraError):
    """Ends a run with `status`. The session is saved and can be resumed."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status
        self.exit_code = status.exit_code


class SandboxError(Stop):
    """The container engine failed."""

    def __init__(self, reason: str) -> None:
        super().__init__(Status.SANDBOX_ERROR, reason)


class StorageError(Stop):
    """astra's own state could not be read or written."""

    def __init__(self, reason: str) -> None:
        super().__init__(Status.STORAGE_ERROR, reason)


class ModelError(Stop):
    """The model service failed, and retrying did not or would not help."""

    def __init__(self, reason: str) -> None:
        super().__init__(Status.MODEL_ERROR, reason)


class BadKeyError(ModelError):
    """The service refused the key."""


class QuotaError(ModelError):
    """The account's credit or allowance is spent."""


class RateLimitError(ModelError):
    """The service asks for fewer requests."""


class ServerError(ModelError):
    """The service is down, unreachable or broke off its reply."""


class ContextWindowError(Stop):
    """The conversation no longer fits the model."""

    def __init__(self, reason: str) -> None:
        super().__init__(Status.CONTEXT_WINDOW_EXCEEDED, reason)
