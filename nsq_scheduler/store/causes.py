"""What is told of a database's error."""


def cause_of(error: Exception) -> str:
    # Not SQLAlchemy's own text, which quotes the statement and so the payloads.
    cause = getattr(error, "orig", None) or error
    if not cause.args:
        return "it did not answer in time"
    # Nor PostgreSQL's later lines, which may quote a row.
    return str(cause.args[-1]).partition("\n")[0][:300]
