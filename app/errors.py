"""Every failure that has a message for the user. The API turns each into a problem document."""


class FlyerkitError(Exception):
    status = 500
    title = "Internal error"


class BadInput(FlyerkitError):
    status = 422
    title = "Invalid input"


class TooLarge(BadInput):
    status = 413
    title = "Input too large"


class Unauthorized(FlyerkitError):
    status = 401
    title = "A valid key is required"


class Forbidden(FlyerkitError):
    status = 403
    title = "This key may not do that"


class NotFound(FlyerkitError):
    status = 404
    title = "Not found"


class Conflict(FlyerkitError):
    status = 409
    title = "Not possible in the present state"


class Outdated(Conflict):
    status = 412
    title = "It has changed since it was read"


class Unavailable(FlyerkitError):
    status = 503
    title = "Try again shortly"


class DiskFull(FlyerkitError):
    status = 507
    title = "The disk is full"

    def __init__(self) -> None:
        super().__init__("The disk is full. Nothing was changed; free some space and try again.")
