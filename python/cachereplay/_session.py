"""The name of a conversation, which the recorder and the planner must spell alike."""


def session_name(session: object) -> str | None:
    """Any id will do, such as a number or a UUID. `None` names no session."""
    return None if session is None else str(session)
